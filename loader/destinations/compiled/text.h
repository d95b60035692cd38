/* Copies and transcodes text. Each function returns the end of its output, or NULL for text that it cannot encode.
   It may read as far as `limit`, and may spoil SLACK bytes after its output. */

#define BLOCK 16
#define HIGH_BITS UINT64_C(0x8080808080808080)

static inline uint8_t *copy_bytes(uint8_t *out, Text in, Text end, Text limit) {
    if (end - in <= BLOCK && limit - in >= BLOCK) memcpy(out, in, BLOCK);
    else memcpy(out, in, (size_t)(end - in));
    return out + (end - in);
}

/* Counts the bytes before the first one whose high bit is set. */
static inline int ascii_in_word(uint64_t word) {
    const uint64_t ones = UINT64_C(0x0101010101010101), high = word & HIGH_BITS;
    return (int)(((((high - 1) & ~high) >> 7 & ones) * ones) >> 56);
}

/* Counts the ASCII bytes with which a block begins, as far as `end`. */
static inline ptrdiff_t ascii_in_block(Text in, Text end) {
    int first = ascii_in_word(uint64_at(in, 0)), count = first + (-(first >> 3) & ascii_in_word(uint64_at(in, 1)));
    return count < end - in ? count : end - in;
}

/* Reads one character, and returns the place after it. */
static inline Text read_character(Text in, Text end, uint32_t *code) {
    uint32_t lead = *in;
    if (lead < 0x80) return *code = lead, in + 1;
    if (lead < 0xE0) {
        if (lead < 0xC2 || end - in < 2 || (in[1] & 0xC0) != 0x80) return NULL;
        return *code = (lead & 0x1F) << 6 | (in[1] & 0x3F), in + 2;
    }
    if (end - in < 3 || (in[1] & 0xC0) != 0x80 || (in[2] & 0xC0) != 0x80) return NULL;
    *code = (lead & 0x0F) << 12 | (in[1] & 0x3Fu) << 6 | (in[2] & 0x3F);
    if (lead < 0xF0) return *code < 0x800 || (*code & 0xF800) == 0xD800 ? NULL : in + 3;
    if (end - in < 4 || (in[3] & 0xC0) != 0x80) return NULL;
    *code = *code << 6 | (in[3] & 0x3F);
    return *code < 0x10000 || *code > 0x10FFFF ? NULL : in + 4;
}

static inline uint8_t *to_utf16(uint8_t *out, Text in, Text end, Text limit) {
    while (in < end) {
        if (limit - in >= BLOCK) {
            uint8_t narrow[BLOCK];
            uint16_t wide[BLOCK];
            memcpy(narrow, in, BLOCK);
            for (int i = 0; i < BLOCK; i++) wide[i] = narrow[i];
            memcpy(out, wide, sizeof wide);
            if (end - in > BLOCK && !((uint64_at(in, 0) | uint64_at(in, 1)) & HIGH_BITS)) {
                in += BLOCK, out += 2 * BLOCK;
                continue;
            }
            ptrdiff_t count = ascii_in_block(in, end);
            in += count, out += 2 * count;
            if (in == end) break;
        }
        do {
            uint32_t code;
            if (!(in = read_character(in, end, &code))) return NULL;
            if (code < 0x10000) out = put(out, code, 2);
            else out = put(out, (0xD7C0 + (code >> 10)) | (0xDC00 + (code & 0x3FF)) << 16, 4);
        } while (in < end && *in >= 0x80);
    }
    return out;
}

static inline uint8_t *to_code_page(uint8_t *out, Text in, Text end, Text limit, Text table) {
    while (in < end) {
        if (limit - in >= BLOCK) {
            ptrdiff_t count = ascii_in_block(in, end);
            memcpy(out, in, BLOCK);
            in += count, out += count;
            if (in == end) break;
        }
        do {
            uint32_t code;
            if (!(in = read_character(in, end, &code)) || code > 0xFFFF || (code && !table[2 * code])) return NULL;
            memcpy(out, table + 2 * code, 2);
            out += 1 + (table[2 * code + 1] != 0);
        } while (in < end && *in >= 0x80);
    }
    return out;
}
