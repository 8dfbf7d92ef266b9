/* A refused op knows one fix: cast its operand. That is seldom the best one when the op is deep in
 * a library, or is the first of many that one cause spoils. So the places are tried in this order:
 *
 *     the submodule whose weights are odd         model.vae.to(torch.bfloat16)
 *     the one operand that promoted the rest      mask.to(scores.dtype)
 *     the op itself, if that is the user's line and fixes all      h.to(self.fc.weight.dtype)
 *     the user's call that passes the tensor to a library          pixels.to(torch.bfloat16)
 *     the input, weight or new tensor at which the dtype began
 *     the op itself, wherever it is
 *
 * A fix names only expressions that the client saw on the line which it is for (see hints.h), and
 * says which line that is unless it is the finding's own. With no such name, it is in words. */
#include "analyzer/causes/help.h"

#include "analyzer/causes/cast.h"
#include "analyzer/typing/lineage.h"
#include "analyzer/wording.h"

enum { MAX_NAME_BYTES = 40 };

typedef struct {
    HelpRequest request;
    Arena *arena;
    const Hints *hints;
    const Site *site;
    const Cast *cast;
    const Edge *culprit; /* the operand to cast */
    const Origin *root;
} Help;

static bool is_users(const Help *help, const Site *site) {
    return !hints_in_library(help->hints, site->span);
}

static bool same_line(const Span *a, const Span *b) {
    return a->location.file == b->location.file && a->location.line == b->location.line;
}

/* " at train.py:12", or nothing for the finding's own line. */
static const char *at(const Help *help, const Site *site) {
    const Location *location = &site->span->location;
    if (!location->file || same_line(site->span, help->site->span))
        return "";
    const char *slash = strrchr(location->file, '/');
    return arena_format(help->arena, " at %s:%d", slash ? slash + 1 : location->file,
                        location->line);
}

/* Another tensor's `.dtype` is right in every configuration, so it is preferred to a name. */
static const char *dtype_at(const Help *help, const Site *site, const Edge *like, DType dtype) {
    const Spelling *given =
        site == help->site && like == help->cast->like.edge ? help->cast->like.text : NULL;
    const char *name = given  ? given->text
                       : like ? hints_likely_name(help->hints, site, like)
                              : NULL;
    return name && python_is_plain(name) && strlen(name) <= MAX_NAME_BYTES
               ? word_dtype_of(help->arena, site, name)
               : word_dtype(help->arena, site, dtype);
}

/* "a.to(dtype), and b likewise" */
static const char *cast_each(const Help *help, const Site *site, Strings names, const char *dtype) {
    Text text = {help->arena};
    text_put(&text, word_cast(help->arena, site, names.items[0], dtype));
    for (int i = 1; i < names.count; i++)
        text_format(&text, ", and %s likewise", names.items[i]);
    return text_string(&text);
}

static const char *cast_at(const Help *help, const Site *site, Strings names) {
    return cast_each(help, site, names,
                     dtype_at(help, site, help->cast->like.edge, help->cast->dtype));
}

static void add_fix(const Help *help, const char *operand, DType dtype, const char *message) {
    Finding *finding = help->request.finding;
    Fix *fix = finding_fix(finding, "%s%s", finding->diagnostic.fixes.count ? "or " : "", message);
    fix->operand = operand;
    fix->dtype = dtype;
}

#define ADD_FIX(help, operand, dtype, ...) \
    add_fix(help, operand, dtype, arena_format((help)->arena, __VA_ARGS__))

/* ---- The op itself ------------------------------------------------------------------------ */

/* A line that calls a module has only the module's input, which then will do. */
static Strings names_of_operand(const Help *help, const CastOperand *operand) {
    const char *name = operand->text ? operand->text->text
                                     : hints_value_name(help->hints, help->site, operand->edge);
    if (!name)
        return hints_names_of_same_root(help->hints, help->site, operand->edge);
    return (Strings){arena_copy(help->arena, &name, sizeof name), 1};
}

static int count_other_places(const Help *help) {
    return help->request.finding->diagnostic.occurrences.count - 1;
}

/* Whether it is another item of the list that the first operand is in, as "hx[1]" is. */
static bool is_fellow_item(const Cast *cast, int index) {
    const char *first = cast->operands.items[0].role, *bracket = strchr(first, '[');
    return bracket &&
           strncmp(first, cast->operands.items[index].role, (size_t)(bracket - first) + 1) == 0;
}

static void add_names(const Help *help, const CastOperand *operand, Map *seen, Strings *all) {
    Strings names = names_of_operand(help, operand);
    for (int i = 0; i < names.count; i++) {
        if (!map_get_string(seen, names.items[i]))
            PUSH(help->arena, all, names.items[i]);
        map_put_string(seen, names.items[i], seen);
    }
}

/* One call may be refused for several of its arguments, as an LSTM is for both its states. */
static Strings names_to_cast(const Help *help) {
    Map seen = {help->arena};
    Strings all = {0};
    for (int i = 0; i < help->request.spoiled_count && (!i || all.count); i++) {
        const Finding *fellow = help->request.spoiled[i];
        if (!fellow->cast || fellow->cast->dtype != help->cast->dtype ||
            !span_equal(fellow->site->span, help->site->span))
            continue;
        for (int j = 0; j < fellow->cast->operands.count; j++)
            if (!j || (all.count && is_fellow_item(fellow->cast, j)))
                add_names(help, &fellow->cast->operands.items[j], &seen, &all);
    }
    return all;
}

static void fix_op(const Help *help) {
    const Cast *cast = help->cast;
    Strings names = names_to_cast(help);
    Text text = {help->arena};
    text_format(&text, "cast the %s", cast->operands.items[0].role);
    if (names.count)
        text_format(&text, ": %s", cast_at(help, help->site, names));
    else
        text_format(&text, " to %s", word_dtype(help->arena, help->site, cast->dtype));
    for (int i = 1; i < cast->operands.count; i++)
        if (names.count < 2 || !is_fellow_item(cast, i))
            text_format(&text, ", and the %s likewise", cast->operands.items[i].role);
    if (count_other_places(help))
        text_put(&text, "; do the same at the other places");
    add_fix(help, names.count ? names.items[0] : NULL, cast->dtype, text_string(&text));
}

/* ---- Weights ------------------------------------------------------------------------------ */

/* How many other submodules the weight's group has. */
static int count_siblings(const Help *help) {
    const WeightTree *tree = &help->request.model->weights;
    const Weight *own = help->request.blame->weight;
    const char *group = weight_group(tree, own);
    Map submodules = {help->arena};
    for (int i = 0; i < tree->weights.count; i++) {
        const Weight *weight = tree->weights.items[i];
        if (weight->dtype == own->dtype && strcmp(weight_group(tree, weight), group) == 0)
            map_put_string(&submodules, weight_submodule(tree, weight), &submodules);
    }
    return (int)submodules.count - 1;
}

static const char *and_siblings(const Help *help) {
    int count = count_siblings(help);
    return count == 0   ? ""
           : count == 1 ? ", and the other one like it"
                        : arena_format(help->arena, ", and the %d others like it", count);
}

static bool fix_submodule(const Help *help) {
    const char *path = help->request.blame->submodule;
    if (!path || help->request.blame->suspect->edge->lineage.needs_precision)
        return false;
    DType dtype = help->request.model->prevailing;
    const char *code = word_dtype(help->arena, help->site, dtype);
    const Site *site = NULL;
    const char *name = hints_path_name(help->hints, &site, path);
    if (name)
        ADD_FIX(help, name, dtype, "cast those weights%s: %s%s", at(help, site),
                word_cast_all(help->arena, site, name, code), and_siblings(help));
    else
        ADD_FIX(help, NULL, dtype, "cast the weights of \"%s\" to %s%s", path, code,
                and_siblings(help));
    return true;
}

/* ---- Promotions --------------------------------------------------------------------------- */

/* Library code after the promotion takes its dtype from its arguments, so is no new cause. */
static bool follows_in_library(const Help *help, const Site *site, const Promotion *promotion) {
    return !is_users(help, site) && site->order > promotion->site->order;
}

/* Whether `other` is a second, independent promotion by the same root. */
static bool is_rival(const Help *help, const Promotion *other, const Promotion *promotion) {
    const Edge *winner = other->winner;
    return winner && winner->wire && edge_root(winner) == help->root &&
           !winner->lineage.promotion && other->from == promotion->from &&
           !span_equal(other->site->span, promotion->site->span) &&
           !follows_in_library(help, other->site, promotion);
}

/* Whether this op's operand is the only way by which the root's dtype spreads to what it spoils. */
static bool is_sole_promotion(const Help *help, const Promotion *promotion) {
    for (int i = 0; i < help->hints->promotions.count; i++)
        if (is_rival(help, help->hints->promotions.items[i], promotion))
            return false;
    for (int i = 0; i < help->request.spoiled_count; i++) {
        const Finding *spoiled = help->request.spoiled[i];
        if (spoiled->cast && !spoiled->cast->operands.items[0].edge->lineage.promotion &&
            !follows_in_library(help, spoiled->site, promotion))
            return false;
    }
    return true;
}

/* What a cast chose or an accumulator holds is wide on purpose, so it is not narrowed. */
static bool fix_promotion(const Help *help) {
    const Lineage *lineage = &help->culprit->lineage;
    const Promotion *promotion = lineage->promotion;
    const Edge *winner = promotion ? promotion->winner : NULL;
    if (!winner || !winner->wire || promotion->from != help->cast->dtype ||
        promotion->by_autocast || lineage->accumulated || winner->lineage.deliberate ||
        edge_root(winner) != help->root || !is_users(help, promotion->site))
        return false;
    const char *name = hints_likely_name(help->hints, promotion->site, winner);
    if (!name || !is_sole_promotion(help, promotion))
        return false;
    ADD_FIX(help, name, promotion->from, "cast the %s operand%s: %s", dtype_name(promotion->to),
            at(help, promotion->site),
            word_cast(help->arena, promotion->site, name,
                      dtype_at(help, promotion->site, promotion->promoted, promotion->from)));
    return true;
}

/* The other way out of a widening: to say that it is meant. Nobody does that to a weight. */
static void fix_by_widening(const Help *help) {
    const Edge *narrow = help->cast->like.edge;
    bool meets_weight =
        edge_parameter(narrow) || op_traits(help->cast->op)->family == FAMILY_CONTRACTION;
    if (!is_users(help, help->site) ||
        (meets_weight && help->request.finding->diagnostic.fixes.count))
        return;
    const char *name = hints_likely_name(help->hints, help->site, narrow);
    DType wide = help->culprit->dtype;
    if (name)
        ADD_FIX(
            help, name, wide, "say that %s is meant: %s", dtype_name(wide),
            word_cast(help->arena, help->site, name, word_dtype(help->arena, help->site, wide)));
    else
        ADD_FIX(help, NULL, wide, "say that %s is meant, by casting the %s operand to it",
                dtype_name(wide), dtype_name(narrow->dtype));
}

/* ---- Further back ------------------------------------------------------------------------- */

static bool passes_through(const Site *site, const Site *call) {
    while (site && !span_equal(site->span, call->span))
        site = site->caller;
    return site;
}

/* The innermost call of the user's that hands over the culprit dtype, and that leads to all it
 * spoils. */
static const Site *find_users_call(const Help *help, Strings *names) {
    for (const Site *call = help->site->caller; call; call = call->caller) {
        *names = hints_names_of_same_root(help->hints, call, help->culprit);
        bool leads_to_all = names->count && is_users(help, call);
        for (int i = 0; leads_to_all && i < help->request.spoiled_count; i++)
            leads_to_all = passes_through(help->request.spoiled[i]->site, call);
        if (leads_to_all)
            return call;
    }
    return NULL;
}

static bool fix_call(const Help *help) {
    Strings names;
    const Site *call = find_users_call(help, &names);
    if (call)
        ADD_FIX(help, names.items[0], help->cast->dtype, "cast the argument%s: %s", at(help, call),
                cast_at(help, call, names));
    return call;
}

static bool fix_input(const Help *help) {
    const Site *site = help->root->site;
    Strings names = hints_names_of_same_root(help->hints, site, help->culprit);
    DType dtype = help->cast->dtype;
    if (names.count)
        ADD_FIX(help, names.items[0], dtype, "cast the input%s: %s", at(help, site),
                cast_each(help, site, names, word_dtype(help->arena, site, dtype)));
    else
        ADD_FIX(help, NULL, dtype, "pass the input \"%s\" as %s", help->root->name,
                word_dtype(help->arena, site, dtype));
    return true;
}

/* Assigning to `.data` keeps a parameter one, and keeps it tied. */
static bool fix_weight(const Help *help, DType dtype) {
    const Site *site = NULL;
    const char *path = help->request.blame->root->name;
    const char *code = word_dtype(help->arena, help->site, dtype);
    const char *name = hints_path_name(help->hints, &site, path);
    if (name && site->dialect == DIALECT_TORCH)
        ADD_FIX(help, name, dtype, "cast that weight%s: %s.data = %s.data.to(%s)%s", at(help, site),
                name, name, code, and_siblings(help));
    else
        ADD_FIX(help, NULL, dtype, "store the weight \"%s\" as %s%s", path, code,
                and_siblings(help));
    return true;
}

/* The site's text must call the op that made the tensor. Otherwise, as with `backward`, the
 * tensor is not the expression's value, and a cast of that would not help. */
static bool fix_new_tensor(const Help *help) {
    const Site *site = help->root->site;
    const Source *source = source_containing(help->hints->sources, site->span);
    if (!source || !site->op || !is_users(help, site))
        return false;
    const char *text =
        spelling_quote(help->arena, &(Spelling){site->span, source->text + site->span->begin,
                                                site->span->end - site->span->begin});
    if (!text || !strstr(text, arena_format(help->arena, "%s(", site->op)))
        return false;
    const char *dtype = word_dtype(help->arena, site, help->cast->dtype);
    ADD_FIX(help, text, help->cast->dtype, "cast the new tensor%s: %s", at(help, site),
            word_cast(help->arena, site, text, dtype));
    return true;
}

static bool fix_root(const Help *help) {
    const Origin *root = help->root;
    if (root->failure || root->is_literal || help->culprit->lineage.accumulated ||
        help->culprit->lineage.needs_precision)
        return false;
    if (root->op == OP_INPUT)
        return fix_input(help);
    if (root->op == OP_PARAM)
        return root == help->request.blame->root && help->request.blame->weight &&
               fix_weight(help, help->cast->dtype);
    return root->op != OP_COUNT && op_traits(root->op)->family == FAMILY_SOURCE &&
           root->op != OP_ARANGE && root->op != OP_CONSTANT && fix_new_tensor(help);
}

/* The culprit is narrow, and no weight is as wide as the op wants it, so the op is an accumulation.
 * To widen it further back would widen much else. */
static bool only_feeds_wider(const Help *help) {
    return is_wider_float(help->cast->dtype, help->culprit->dtype) && is_users(help, help->site) &&
           !(help->request.model->weights.dtypes & dtype_set_of(help->cast->dtype));
}

/* Where the user's own arithmetic promoted, as a noise schedule does, the wide values may be meant,
 * so their root is left alone. If it did so in several places and just one op fails, that may be
 * the one to change, even in a library: the help is for its line, and a note has the cast for the
 * user's call. */
static bool fix_further_back(const Help *help) {
    const Promotion *promotion = help->culprit->lineage.promotion;
    if (only_feeds_wider(help))
        return false;
    if (!promotion || !is_users(help, promotion->site))
        return fix_call(help) || fix_root(help);
    if (count_other_places(help) || is_sole_promotion(help, promotion))
        return fix_call(help);
    Strings names;
    const Site *call = find_users_call(help, &names);
    if (call && !is_users(help, help->site))
        finding_note(help->request.finding, NOTE_RELATED, call,
                     "to leave the library as it is, cast the argument here: %s",
                     cast_at(help, call, names));
    return false;
}

/* One odd weight is cast where it is stored. If the op would rather cast its input, that will do on
 * the user's line, as for a router that is kept in f32, but not in a library or with other weights.
 */
static bool fix_odd_weight(const Help *help) {
    const Blame *blame = help->request.blame;
    if (!blame->weight || !edge_parameter(blame->suspect->edge))
        return false;
    DType dtype = help->request.model->prevailing;
    if (blame->suspect->edge != help->cast->like.edge)
        return help->request.finding->code == CODE_OPERAND_MISMATCH && fix_weight(help, dtype);
    bool casts_weight = false;
    for (int i = 0; i < help->cast->operands.count; i++)
        casts_weight |= edge_parameter(help->cast->operands.items[i].edge) != NULL;
    return (casts_weight || !is_users(help, help->site)) && fix_weight(help, dtype);
}

static void fix_culprit(const Help *help) {
    if (fix_submodule(help) || fix_odd_weight(help))
        return;
    const Diagnostic *diagnostic = &help->request.finding->diagnostic;
    bool is_named =
        is_users(help, help->site) && names_of_operand(help, &help->cast->operands.items[0]).count;
    bool is_enough = is_named && !count_other_places(help);
    bool is_fixed = fix_promotion(help) || (!is_enough && fix_further_back(help));
    bool is_in_words = is_fixed && !diagnostic->fixes.items[0].operand;
    if (!is_fixed || is_enough || (is_named && is_in_words))
        fix_op(help);
}

static void fix_custom_backward(Finding *finding) {
    for (int i = 0; i < finding->suspects.count; i++) {
        if (origin_is_save_for_backward(finding->suspects.items[i].origin)) {
            finding_fix(finding, "or keep autocast on: decorate forward with torch.amp.custom_fwd, "
                                 "and backward with torch.amp.custom_bwd");
            return;
        }
    }
}

void write_help(const HelpRequest *request) {
    const Finding *finding = request->finding;
    const Edge *culprit = finding->cast->operands.items[0].edge;
    Help help = {*request,      finding->arena, request->hints,    finding->site,
                 finding->cast, culprit,        edge_root(culprit)};
    if (finding->code != CODE_IMPLICIT_WIDENING) {
        fix_culprit(&help);
        fix_custom_backward(request->finding);
        return;
    }
    if (!culprit->lineage.accumulated || !is_users(&help, help.site))
        fix_culprit(&help);
    fix_by_widening(&help);
}
