// Between the protocol's values and VS Code's. Both count in UTF-16, from 0.
"use strict";

const vscode = require("vscode");

const fromPosition = ({ line, character }) => ({ line, character });
const fromRange = ({ start, end }) => ({ start: fromPosition(start), end: fromPosition(end) });

const toPosition = ({ line, character }) => new vscode.Position(line, character);
const toRange = ({ start, end }) => new vscode.Range(toPosition(start), toPosition(end));
const toMarkdown = ({ value }) => new vscode.MarkdownString(value);

function toDiagnostic({ range, message, severity, source, code, relatedInformation = [] }) {
  const diagnostic = new vscode.Diagnostic(toRange(range), message, severity - 1);
  diagnostic.source = source;
  diagnostic.code = code;
  diagnostic.relatedInformation = relatedInformation.map(({ location, message }) => {
    const place = new vscode.Location(vscode.Uri.parse(location.uri), toRange(location.range));
    return new vscode.DiagnosticRelatedInformation(place, message);
  });
  return diagnostic;
}

function toHover({ contents, range }) {
  return new vscode.Hover(toMarkdown(contents), toRange(range));
}

function toHint({ position, label, tooltip }) {
  const hint = new vscode.InlayHint(toPosition(position), label, vscode.InlayHintKind.Type);
  hint.tooltip = toMarkdown(tooltip);
  return hint;
}

function toAction({ title, diagnostics, isPreferred, edit }) {
  const action = new vscode.CodeAction(title, vscode.CodeActionKind.QuickFix);
  action.diagnostics = diagnostics.map(toDiagnostic);
  action.isPreferred = isPreferred;
  action.edit = new vscode.WorkspaceEdit();
  for (const [uri, edits] of Object.entries(edit.changes)) {
    for (const { range, newText } of edits) {
      action.edit.replace(vscode.Uri.parse(uri), toRange(range), newText);
    }
  }
  return action;
}

module.exports = { fromPosition, fromRange, toDiagnostic, toHover, toHint, toAction };
