/* Passes over any JSON value, or stores it as text with the bytes that json_text in coercion/rule.py gives. */

enum { MAX_DEPTH = 200, MOST_OPEN_KEYS = 1024 }; /* MAX_DEPTH is as in json/decode.py. A record has depth 1 */

/* Passes over a number or a word. The Python lane reads NaN and the infinities too. */
static inline Text skip_scalar(Text p) {
    switch (*p) {
    case 't': return memcmp(p, "true", 4) ? NULL : p + 4;
    case 'f': return memcmp(p, "false", 5) ? NULL : p + 5;
    case 'n': return memcmp(p, "null", 4) ? NULL : p + 4;
    case 'N': return memcmp(p, "NaN", 3) ? NULL : p + 3;
    }
    Text unsigned_part = p + (*p == '-');
    return *unsigned_part == 'I' && !memcmp(unsigned_part, "Infinity", 8) ? unsigned_part + 8 : skip_number(p);
}

/* `depth` is that of the object or array that holds the value. */
static Text skip_value(Text p, int depth) {
    if (*p == '"') return skip_string(p);
    if (*p != '{' && *p != '[') return skip_scalar(p);
    if (depth == MAX_DEPTH) return NULL;
    uint8_t closing = *p == '{' ? '}' : ']';
    if (*(p = skip_space(p + 1)) == closing) return p + 1;
    for (;; p = skip_space(p + 1)) {
        if (closing == '}') {
            if (*p != '"' || !(p = skip_string(p)) || *(p = skip_space(p)) != ':') return NULL;
            p = skip_space(p + 1);
        }
        if (!(p = skip_value(p, depth + 1))) return NULL;
        if (*(p = skip_space(p)) != ',') return *p == closing ? p + 1 : NULL;
    }
}

/* The state of one value's copy. `keys` has the hash of each key so far in the objects that are open. */
typedef struct {
    Column *column;
    int traits;
    size_t key_count;
    uint32_t keys[MOST_OPEN_KEYS];
} Copy;

static inline int append(Column *column, Text text, size_t size) {
    if (!has_room(column, column->used + size)) return 0;
    memcpy(column->text + column->used, text, size);
    column->used += size;
    return 1;
}

static inline Text copy_scalar(Text p, Column *column) {
    Text end = skip_scalar(p);
    return end && append(column, p, (size_t)(end - p)) ? end : NULL;
}

static Text copy_string(Text p, Copy *copy) {
    if (!append(copy->column, p, 1) || !(p = read_string(p, copy->column, &copy->traits, 1))) return NULL;
    return append(copy->column, p - 1, 1) ? p : NULL;
}

/* Python judges a key that may repeat one since `first`, and the keys to which batches/jsontext.py gives a meaning. */
static inline Text copy_key(Text p, Copy *copy, size_t first) {
    size_t start = copy->column->used;
    if (*p != '"' || !(p = copy_string(p, copy)) || copy->key_count == MOST_OPEN_KEYS) return NULL;
    Text key = copy->column->text + start; /* read_string has left room to read past it */
    size_t size = copy->column->used - start;
    if (size > 9 && !memcmp(key, "\"_loader_", 9)) return NULL;
    uint32_t hash = hash_of(key, size), repeated = 0;
    for (size_t i = first; i < copy->key_count; i++) repeated |= copy->keys[i] == hash;
    copy->keys[copy->key_count++] = hash;
    return !repeated && *(p = skip_space(p)) == ':' && append(copy->column, p, 1) ? skip_space(p + 1) : NULL;
}

static Text copy_value(Text p, Copy *copy, int depth) {
    if (*p == '"') return copy_string(p, copy);
    if (*p != '{' && *p != '[') return copy_scalar(p, copy->column);
    if (depth == MAX_DEPTH || !append(copy->column, p, 1)) return NULL;
    uint8_t closing = *p == '{' ? '}' : ']';
    size_t first = copy->key_count;
    if (*(p = skip_space(p + 1)) != closing)
        for (;; p = skip_space(p + 1)) {
            if (closing == '}' && !(p = copy_key(p, copy, first))) return NULL;
            if (!(p = copy_value(p, copy, depth + 1))) return NULL;
            if (*(p = skip_space(p)) != ',') break;
            if (!append(copy->column, p, 1)) return NULL;
        }
    copy->key_count = first;
    return *p == closing && append(copy->column, p, 1) ? p + 1 : NULL;
}

/* Appends a value that is not a string. A bare NaN is left to Python, which makes it NULL. */
static Text read_as_text(Text p, Column *column, int *traits) {
    Copy copy;
    copy.column = column, copy.traits = 0, copy.key_count = 0;
    p = *p == 'N' ? NULL : copy_value(p, &copy, 1);
    *traits = copy.traits;
    return p;
}

static inline Text read_text(Text p, Column *column, size_t row) {
    size_t start = column->used;
    int traits = 0;
    p = *p == '"' ? read_string(p, column, &traits, 0) : read_as_text(p, column, &traits);
    if (!p || !text_fits(column, start, traits)) return NULL;
    if (is_suspect(column, start)) column->states[row] = IS_SUSPECT;
    return p;
}
