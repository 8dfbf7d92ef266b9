/* Parses the file, and lowers its graphs and whatever they refer to. */
#include <stdalign.h>
#include <string.h>

#include "analyzer/c/parse/headers.h"
#include "analyzer/c/parse/lowering.h"

enum { MAX_TREE_DEPTH = 1000 };

/* ---- The image ---------------------------------------------------------------------------- */

void *image_allocate(Lowering *lowering, size_t count, size_t size) {
    Image *image = lowering->image;
    size_t start = (image->used + alignof(Tree) - 1) / alignof(Tree) * alignof(Tree);
    if (count > (image->capacity - start) / size)
        bail(DTYPEC_BAD_INPUT, "the model is too large");
    image->used = start + count * size;
    return (char *)image + start;
}

const char *image_string(Lowering *lowering, const char *text) {
    char *kept = map_get_string(&lowering->names, text);
    if (!kept) {
        size_t size = strlen(text) + 1;
        kept = memcpy(image_allocate(lowering, size, 1), text, size);
        map_put_string(&lowering->names, text, kept);
    }
    return kept;
}

const char *take_string(Lowering *lowering, CXString string) {
    const char *text = lowering->clang->getCString(string);
    const char *kept = image_string(lowering, text ? text : "");
    lowering->clang->disposeString(string);
    return kept;
}

/* ---- Locations ---------------------------------------------------------------------------- */

static const Source *source_of(Lowering *lowering, CXFile file) {
    Source *source = map_get(&lowering->sources, &file, sizeof file);
    if (source)
        return source;
    size_t length = 0;
    const char *text = lowering->clang->getFileContents(lowering->unit, file, &length);
    char *copy = image_allocate(lowering, length + 1, 1);
    if (text)
        memcpy(copy, text, length);
    TranslationUnit *program = &lowering->image->program;
    source = IMAGE_NEW(lowering, Source);
    *source = (Source){take_string(lowering, lowering->clang->getFileName(file)), copy, (int)length,
                       program->sources};
    program->sources = source;
    map_put(&lowering->sources, &file, sizeof file, source);
    return source;
}

static void add_source(CXFile file, CXSourceLocation *stack, unsigned depth, CXClientData data) {
    (void)stack;
    (void)depth;
    (void)source_of(data, file);
}

Span span_between(Lowering *lowering, CXSourceLocation start, CXSourceLocation stop) {
    const Libclang *clang = lowering->clang;
    CXFile file, last_file;
    unsigned line, column, begin, end, expansion_line, presumed_line;
    clang->getFileLocation(start, &file, &line, &column, &begin);
    if (!file)
        return (Span){0};
    clang->getFileLocation(stop, &last_file, NULL, NULL, &end);

    /* libclang applies #line only to the outermost macro's place, but an argument may be on a later
     * line. */
    CXString presumed_file;
    clang->getPresumedLocation(start, &presumed_file, &presumed_line, NULL);
    clang->getExpansionLocation(start, NULL, &expansion_line, NULL, NULL);
    Location location = {take_string(lowering, presumed_file),
                         (int)(presumed_line + line - expansion_line), (int)column};
    return (Span){location, source_of(lowering, file)->path, (int)begin,
                  (int)(last_file == file && end > begin ? end : begin)};
}

Span span_of(Lowering *lowering, CXCursor cursor) {
    const Libclang *clang = lowering->clang;
    CXSourceRange extent = clang->getCursorExtent(cursor);
    return span_between(lowering, clang->getRangeStart(extent), clang->getRangeEnd(extent));
}

Bytes text_from(Lowering *lowering, CXCursor cursor) {
    const Libclang *clang = lowering->clang;
    CXFile file;
    unsigned offset;
    size_t length = 0;
    clang->getSpellingLocation(clang->getCursorLocation(cursor), &file, NULL, NULL, &offset);
    const char *text = file ? clang->getFileContents(lowering->unit, file, &length) : NULL;
    return text && offset < length ? (Bytes){text + offset, length - offset} : (Bytes){""};
}

/* ---- Cursors and trees -------------------------------------------------------------------- */

typedef struct {
    Arena *arena;
    Cursors cursors;
} Collector;

static enum CXChildVisitResult collect(CXCursor cursor, CXCursor parent, CXClientData data) {
    (void)parent;
    Collector *collector = data;
    PUSH(collector->arena, &collector->cursors, cursor);
    return CXChildVisit_Continue;
}

Cursors children_of(Lowering *lowering, CXCursor cursor) {
    Collector collector = {lowering->scratch};
    lowering->clang->visitChildren(cursor, collect, &collector);
    return collector.cursors;
}

Cursors operands_of(Lowering *lowering, CXCursor cursor) {
    Cursors all = children_of(lowering, cursor);
    int count = 0;
    for (int i = 0; i < all.count; i++)
        if (lowering->clang->isExpression(all.items[i].kind))
            all.items[count++] = all.items[i];
    all.count = count;
    return all;
}

Tree *new_tree(Lowering *lowering, TreeKind kind, Span span, const Type *type, int count,
               const Tree *const *children) {
    Tree *tree = IMAGE_NEW(lowering, Tree);
    const Tree **kept = image_allocate(lowering, (size_t)count, sizeof(Tree *));
    *tree = (Tree){.kind = kind, .count = count, .children = kept, .type = type, .span = span};
    for (int i = 0; i < count; i++) {
        kept[i] = children[i];
        if (kept[i] && kept[i]->jumps > tree->jumps)
            tree->jumps = kept[i]->jumps;
    }
    return tree;
}

Tree *unsupported(Lowering *lowering, Span span, const char *what) {
    Tree *tree = new_tree(lowering, TREE_UNSUPPORTED, span, integer_type(lowering), 0, NULL);
    tree->text = image_string(lowering, what);
    return tree;
}

const Tree *descend(Lowering *lowering, CXCursor cursor,
                    const Tree *(*lower)(Lowering *, CXCursor)) {
    if (lowering->depth >= MAX_TREE_DEPTH)
        return unsupported(lowering, span_of(lowering, cursor), "code that nests so deeply");
    lowering->depth++;
    const Tree *tree = lower(lowering, cursor);
    lowering->depth--;
    return tree;
}

/* ---- Declarations ------------------------------------------------------------------------- */

void *recall(Lowering *lowering, CXCursor declaration) {
    const void *identity = lowering->clang->getCanonicalCursor(declaration).data[0];
    return map_get(&lowering->declarations, &identity, sizeof identity);
}

void remember(Lowering *lowering, CXCursor declaration, void *lowered) {
    const void *identity = lowering->clang->getCanonicalCursor(declaration).data[0];
    map_put(&lowering->declarations, &identity, sizeof identity, lowered);
}

const FunctionDecl *lower_function(Lowering *lowering, CXCursor declaration) {
    const Libclang *clang = lowering->clang;
    FunctionDecl *function = recall(lowering, declaration);
    if (function)
        return function;
    function = IMAGE_NEW(lowering, FunctionDecl);
    function->name = take_string(lowering, clang->getCursorSpelling(declaration));
    function->index = lowering->image->program.function_count++;
    function->result = lower_type(lowering, clang->getCursorResultType(declaration));
    remember(lowering, declaration, function);
    CXCursor definition = clang->getCursorDefinition(declaration);
    if (!clang->Cursor_isNull(definition))
        PUSH(lowering->scratch, &lowering->pending_bodies, (PendingBody){definition, function});
    return function;
}

const Variable *lower_variable(Lowering *lowering, CXCursor declaration) {
    const Libclang *clang = lowering->clang;
    Variable *variable = recall(lowering, declaration);
    if (variable)
        return variable;
    CXCursor definition = clang->getCursorDefinition(declaration);
    if (!clang->Cursor_isNull(definition))
        declaration = definition;
    else if (clang->Cursor_hasVarDeclExternalStorage(declaration) == 1)
        return NULL;

    variable = IMAGE_NEW(lowering, Variable);
    variable->name = take_string(lowering, clang->getCursorSpelling(declaration));
    CXSourceLocation name = clang->getCursorLocation(declaration);
    variable->span = span_between(lowering, name, name);
    variable->type = lower_type(lowering, clang->getCursorType(declaration));
    if (declaration.kind == CXCursor_ParmDecl)
        variable->type = decayed(lowering, variable->type);
    variable->is_static = clang->Cursor_hasVarDeclGlobalStorage(declaration) == 1;
    variable->index = variable->is_static ? lowering->image->program.static_count++
                                          : lowering->function->variable_count++;
    remember(lowering, declaration, variable);
    if (variable->is_static)
        PUSH(lowering->scratch, &lowering->pending_bodies,
             (PendingBody){declaration, .variable = variable});
    return variable;
}

static void lower_body(Lowering *lowering, FunctionDecl *function, CXCursor definition) {
    const Libclang *clang = lowering->clang;
    lowering->function = function;
    int count = clang->Cursor_getNumArguments(definition);
    const Variable **parameters = image_allocate(lowering, (size_t)count, sizeof(Variable *));
    for (int i = 0; i < count; i++)
        parameters[i] =
            lower_variable(lowering, clang->Cursor_getArgument(definition, (unsigned)i));
    function->parameters = parameters;
    function->parameter_count = count;
    CXSourceLocation name = clang->getCursorLocation(definition);
    function->span = span_between(lowering, name, name);
    function->is_library = function->span.path && header_is_built_in(function->span.path);

    Cursors children = children_of(lowering, definition);
    for (int i = 0; i < children.count; i++)
        if (children.items[i].kind == CXCursor_CompoundStmt)
            function->body = lower_c_statement(lowering, children.items[i]);
}

static void lower_pending_bodies(Lowering *lowering) {
    for (int i = 0; i < lowering->pending_bodies.count; i++) {
        PendingBody pending = lowering->pending_bodies.items[i];
        if (pending.function) {
            lower_body(lowering, pending.function, pending.definition);
            continue;
        }
        lowering->function = NULL;
        CXCursor value = lowering->clang->Cursor_getVarDeclInitializer(pending.definition);
        if (!lowering->clang->Cursor_isNull(value))
            pending.variable->initializer =
                lower_initializer(lowering, value, pending.variable->type);
    }
}

/* ---- Graphs ------------------------------------------------------------------------------- */

/* The argument of a function's DT_GRAPH attribute. False if it has none. */
static bool find_rules(Lowering *lowering, CXCursor function, int64_t *rules) {
    const Libclang *clang = lowering->clang;
    Cursors children = children_of(lowering, function);
    for (int i = 0; i < children.count; i++) {
        CXCursor child = children.items[i];
        if (child.kind != CXCursor_AnnotateAttr ||
            strcmp(take_string(lowering, clang->getCursorSpelling(child)), "dtypec.graph") != 0)
            continue;
        Cursors arguments = operands_of(lowering, child);
        CXEvalResult value = arguments.count ? clang->Cursor_Evaluate(arguments.items[0]) : NULL;
        bool is_integer = value && clang->EvalResult_getKind(value) == CXEval_Int;
        *rules = is_integer ? clang->EvalResult_getAsLongLong(value) : -1;
        return true;
    }
    return false;
}

static void find_graphs(Lowering *lowering) {
    const Libclang *clang = lowering->clang;
    const GraphEntry **tail = &lowering->image->program.graphs;
    Cursors all = children_of(lowering, clang->getTranslationUnitCursor(lowering->unit));
    for (int i = 0; i < all.count; i++) {
        CXCursor cursor = all.items[i];
        int64_t rules;
        refuse_start_up_code(lowering, cursor);
        if (cursor.kind != CXCursor_FunctionDecl || !clang->isCursorDefinition(cursor) ||
            !find_rules(lowering, cursor, &rules))
            continue;
        if (rules < DT_TORCH || rules > DT_TORCH_2_16) {
            const char *message = "a graph's rules must be a dt_rules, such as DT_TORCH";
            add_message(lowering, (CompilerMessage){false, span_of(lowering, cursor), message});
            continue;
        }
        GraphEntry *entry = IMAGE_NEW(lowering, GraphEntry);
        *entry = (GraphEntry){lower_function(lowering, cursor), (dt_rules)rules};
        *tail = entry;
        tail = &entry->next;
    }
}

/* ---- Parsing ------------------------------------------------------------------------------ */

static const char *const standard_flags[] = {
    "-xc", "-nostdinc", "-fno-builtin", "-fspell-checking", ("-I" HEADER_FOLDER), "-D__DTYPEC__",
};

static Status parse_unit(Lowering *lowering, const ParseJob *job, const char *standard, int version,
                         Error *error) {
    Arena *arena = lowering->scratch;
    const CheckOptions *options = job->options;
    Strings flags = {0};
    for (int i = 0; i < COUNT_OF(standard_flags); i++)
        PUSH(arena, &flags, standard_flags[i]);
    PUSH(arena, &flags, standard);
    if (version < DT_MODEL_VERSION)
        PUSH(arena, &flags, arena_format(arena, "-DDT_MODEL_VERSION=%d", version));
    add_warning_flags(arena, &flags);
    for (int i = 0; i < options->compiler_flags.count; i++)
        PUSH(arena, &flags, options->compiler_flags.items[i]);

    /* Clang would take such a path for an option, or a file of options. */
    bool misleads = *options->path == '-' || *options->path == '@';
    const char *path = arena_format(arena, "%s%s", misleads ? "./" : "", options->path);
    ARRAY(struct CXUnsavedFile) files = {0};
    PUSH(arena, &files, (struct CXUnsavedFile){path, job->source.bytes, job->source.length});
    for (const Header *header = built_in_headers; header->path; header++)
        PUSH(arena, &files,
             (struct CXUnsavedFile){header->path, header->text, strlen(header->text)});
    for (int i = 0; i < options->buffers.count; i++) {
        const UnsavedText *buffer = &options->buffers.items[i];
        if (strcmp(buffer->path, options->path) != 0)
            PUSH(arena, &files, (struct CXUnsavedFile){buffer->path, buffer->text, buffer->length});
    }

    enum CXErrorCode code = job->clang.parseTranslationUnit2(
        job->clang.createIndex(0, 0), path, flags.items, flags.count, files.items,
        (unsigned)files.count, CXTranslationUnit_None, &lowering->unit);
    if (code == CXError_Crashed)
        return FAIL(error, DTYPEC_BAD_INPUT, PARSER_CRASHED);
    if (code)
        return FAIL(error, DTYPEC_BAD_INPUT, "the C parser refused its options");
    return DTYPEC_OK;
}

/* C23 took over names such as `constexpr`, and dropped `()` for unknown parameters. So a file that
 * fails is read again as C17, whose errors also say more about a function that is not declared. */
static Status parse_in_best_standard(Lowering *lowering, const ParseJob *job, int version,
                                     Error *error) {
    TRY(parse_unit(lowering, job, "-std=gnu23", version, error));
    if (!has_error(lowering, ""))
        return DTYPEC_OK;
    CXTranslationUnit as_c23 = lowering->unit;
    TRY(parse_unit(lowering, job, "-std=gnu17", version, error));
    if (fails_on_c23(lowering, job->source))
        lowering->unit = as_c23;
    return DTYPEC_OK;
}

/* A model may have its own dt_elu, from before model.h had one. So a file that clashes with the
 * header is read again with the names of each earlier version. If none suits it, the errors are
 * those of the newest. */
static Status parse_in_best_version(Lowering *lowering, const ParseJob *job, Error *error) {
    TRY(parse_in_best_standard(lowering, job, DT_MODEL_VERSION, error));
    CXTranslationUnit as_newest = lowering->unit;
    for (int version = DT_MODEL_VERSION - 1; version >= 1 && clashes_with_header(lowering);
         version--) {
        TRY(parse_in_best_standard(lowering, job, version, error));
        if (!has_error(lowering, ""))
            return DTYPEC_OK;
    }
    lowering->unit = as_newest;
    return DTYPEC_OK;
}

/* Nothing is released: the process is about to end. */
Status lower_file(void *context, Error *error) {
    ParseJob *job = context;
    Arena scratch = {0};
    Lowering lowering = {&job->clang, NULL,       job->image, &scratch,
                         {&scratch},  {&scratch}, {&scratch}, {&scratch}};
    lowering.next_message = &job->image->program.errors;
    TRY(parse_in_best_version(&lowering, job, error));
    job->clang.getInclusions(lowering.unit, add_source, &lowering);
    collect_errors(&lowering);
    TranslationUnit *program = &job->image->program;
    if (!program->errors)
        find_graphs(&lowering);
    /* Recovery from an error drops code, so what is left is not the model. */
    if (program->errors)
        program->graphs = NULL;
    else
        lower_pending_bodies(&lowering);
    return DTYPEC_OK;
}
