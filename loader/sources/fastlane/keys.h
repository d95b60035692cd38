/* Finds the column of a JSON key. */

enum { IGNORED = -1, UNSURE = -2, MOST_KEYS = 8192, KEY_SLOTS = 2 * MOST_KEYS };

/* A key as the input spells it. Records usually have their keys in the same order, so `next` is tried first. */
typedef struct Key {
    Text text;
    size_t size; /* with its quotes */
    long column;
    struct Key *next;
} Key;

typedef struct {
    PyObject *column_of;
    size_t count;
    uint16_t slots[KEY_SLOTS]; /* a hash table of indexes into `keys`, counted from 1 */
    Key keys[MOST_KEYS];
} Keys;

/* These two may read up to seven bytes too many, which the input's padding allows. `size` is never zero. */
static inline int same(Text a, Text b, size_t size) {
    for (uint64_t x, y;; a += 8, b += 8, size -= 8) {
        memcpy(&x, a, 8);
        memcpy(&y, b, 8);
        if (size <= 8) return !((x ^ y) << (64 - 8 * size));
        if (x != y) return 0;
    }
}

static inline uint32_t hash_of(Text p, size_t size) {
    for (uint64_t hash = size, word;; p += 8, size -= 8) {
        memcpy(&word, p, 8);
        hash ^= size < 8 ? word & (((uint64_t)1 << 8 * size) - 1) : word;
        hash *= 0x9E3779B97F4A7C15;
        hash ^= hash >> 32;
        if (size <= 8) return (uint32_t)(hash * 0x9E3779B97F4A7C15 >> 32);
    }
}

static void forget_keys(Keys *keys) {
    keys->count = 0;
    memset(keys->slots, 0, sizeof keys->slots);
}

/* For a new key it asks Python for the column, so that matching is written once. */
static Key *find_key(Keys *keys, Text p, size_t column_count) {
    Text end = *p == '"' ? skip_string(p) : NULL;
    if (!end) return NULL;
    if (keys->count == MOST_KEYS) forget_keys(keys); /* the file uses data as keys */
    size_t size = (size_t)(end - p), slot = hash_of(p, size) % KEY_SLOTS;
    for (; keys->slots[slot]; slot = (slot + 1) % KEY_SLOTS) {
        Key *key = &keys->keys[keys->slots[slot] - 1];
        if (key->size == size && same(key->text, p, size)) return key;
    }
    PyObject *answer = PyObject_CallFunction(keys->column_of, "y#", p, (Py_ssize_t)size);
    if (!answer) return NULL;
    long column = PyLong_AsLong(answer);
    Py_DECREF(answer);
    Key *key = &keys->keys[keys->count++];
    keys->slots[slot] = (uint16_t)keys->count;
    *key = (Key){p, size, column < (long)column_count ? column : UNSURE, NULL};
    return key;
}
