"""Tells from the user's source whether every rank but rank 0 runs the same code.

That is so if each mention of the rank only compares it with 0, chooses a device, seeds PyTorch, is
printed, or hands it to something that is itself named a rank. `if rank == 0: save()` passes, and
`data[rank::size]` or `rank % 2` does not. Whatever is not recognised counts against, which only
costs time. What libraries do with the rank shows in the first and last ranks' traces (world.py).
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

_RANK = re.compile(
    r"rank|process_index|coordinate|gpu_id|current_device$|PROCID|LOCALID", re.IGNORECASE
)
_VARIABLE = re.compile(r"[A-Z_]+")
_DEVICE = re.compile(r"device(_ids?)?$")
_PASSES_ON = re.compile(r"(int|str|getenv|get|device)$")
_HARMLESS = re.compile(
    r"""(^print|\.(debug|info|warning|error|to|cuda|set_device\w*|manual_seed\w*|barrier)
    |init_process_group|DistributedSampler|DistributedDataParallel|DDP|FSDP)$""",
    re.VERBOSE,
)


def treats_ranks_alike(sources: Iterable[bytes]) -> bool:
    try:
        nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    except (SyntaxError, ValueError):
        return False
    scan = _Scan(nodes)
    return all(scan.is_harmless(node) for node in nodes if _mentions_the_rank(node))


def _mentions_the_rank(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(attr="index", value=owner):
            return "device" in ast.unparse(owner)
        case ast.Name(id=name, ctx=ast.Load()) | ast.Attribute(attr=name, ctx=ast.Load()):
            return bool(_RANK.search(name))
        case ast.Constant(value=str(text)):
            return bool(_VARIABLE.fullmatch(text) and _RANK.search(text))
    return False


class _Scan:
    def __init__(self, nodes: list[ast.AST]) -> None:
        self._parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self._functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]

    def is_harmless(self, node: ast.AST) -> bool:
        """Follows a value that may be the rank out to what uses it."""
        match parent := self._parents[node]:
            case ast.Expr() | ast.UnaryOp(op=ast.Not()) | ast.If() | ast.Assert():
                return True
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                return _splits_off_rank_0(op, right if left is node else left)
            case ast.Assign(targets=targets):
                return all(map(_is_rank_or_device, targets))
            case ast.AnnAssign(target=target):
                return _is_rank_or_device(target)
            case ast.Call() | ast.keyword():
                return self._is_harmless_argument(node, parent)
            case ast.BinOp(op=ast.Mod(), right=right) if "device_count" in ast.unparse(right):
                return self.is_harmless(parent)
            case ast.BinOp():
                return self._feeds(parent, "manual_seed")
            case ast.Subscript(value=value) if value is node or "environ" in ast.unparse(value):
                return isinstance(parent.ctx, ast.Store) or self.is_harmless(parent)
            case ast.JoinedStr() | ast.FormattedValue() | ast.List() | ast.BoolOp() | ast.IfExp():
                return self.is_harmless(parent)
        return False

    def _feeds(self, node: ast.AST, function: str) -> bool:
        call = self._parents[node]
        return isinstance(call, ast.Call) and function in ast.unparse(call.func)

    def _is_harmless_argument(self, node: ast.AST, parent: ast.Call | ast.keyword) -> bool:
        call = self._parents[parent] if isinstance(parent, ast.keyword) else parent
        if not isinstance(call, ast.Call):
            return False
        callee = ast.unparse(call.func)
        if call.func is node:  # dist.get_rank()
            return self.is_harmless(call)
        if _HARMLESS.search(callee):
            return True
        own = [each for each in self._functions if each.name == callee]
        if not own:
            is_device = isinstance(parent, ast.keyword) and _DEVICE.search(parent.arg or "")
            return bool(is_device or (_PASSES_ON.search(callee) and self.is_harmless(call)))
        if isinstance(parent, ast.keyword):
            return bool(_RANK.search(parent.arg or ""))
        place = call.args.index(node)  # type: ignore[arg-type]
        names = [each.args.args[place].arg if place < len(each.args.args) else "" for each in own]
        return all(map(_RANK.search, names))


def _is_rank_or_device(target: ast.expr) -> bool:
    name = ast.unparse(target).rpartition(".")[2]
    return name.isidentifier() and bool(_RANK.search(name) or _DEVICE.search(name))


def _splits_off_rank_0(op: ast.cmpop, other: ast.expr) -> bool:
    """Or asks only whether there is a rank, as `rank != -1` and `"RANK" in os.environ` do."""
    text = ast.unparse(other)
    if isinstance(op, ast.In | ast.NotIn):
        return text == "os.environ" or set(re.findall(r"-?\w+", text)) <= {"0", "-1"}
    return text in ("0", "-1", "'0'", "None")
