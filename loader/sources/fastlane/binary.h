/* Reads Base64, hex and GUIDs. */

/* The value of each character as a digit, or -1. */
static int8_t SEXTETS[256], NIBBLES[256];

static void prepare_digits(void) {
    const char *alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    memset(SEXTETS, -1, sizeof SEXTETS);
    memset(NIBBLES, -1, sizeof NIBBLES);
    for (int8_t i = 0; i < 64; i++) SEXTETS[(uint8_t)alphabet[i]] = i;
    for (int8_t i = 0; i < 16; i++) NIBBLES[(uint8_t)"0123456789abcdef"[i]] = NIBBLES[(uint8_t)"0123456789ABCDEF"[i]] = i;
}

/* Returns the value of `count` hex digits, or -1 if any is not a hex digit. */
static inline int32_t read_hex(Text p, int count) {
    int32_t value = 0, all = 0;
    for (int i = 0; i < count; i++) {
        all |= NIBBLES[p[i]];
        value = value << 4 | (NIBBLES[p[i]] & 15);
    }
    return all < 0 ? -1 : value;
}

/* These two decode text in place. They return the end of the bytes, or NULL. */
static inline uint8_t *from_hex(uint8_t *to, Text end) {
    Text p = to;
    if ((end - p) % 2) return NULL;
    if (p < end && (*p == '0' || *p == '\\') && (p[1] | 0x20) == 'x') p += 2;
    for (int32_t byte; p < end; p += 2, *to++ = (uint8_t)byte)
        if ((byte = read_hex(p, 2)) < 0) return NULL;
    return to;
}

static inline uint8_t *from_base64(uint8_t *to, uint8_t *end) {
    if ((end - to) % 4) return NULL;
    int padding = 0, all = 0;
    while (padding < 2 && to < end && end[-1 - padding] == '=') end[-++padding] = 'A';
    for (Text p = to; p < end; p += 4, to += 3) {
        int a = SEXTETS[p[0]], b = SEXTETS[p[1]], c = SEXTETS[p[2]], d = SEXTETS[p[3]];
        uint32_t bits = (uint32_t)a << 18 | (uint32_t)b << 12 | (uint32_t)c << 6 | (uint32_t)d;
        all |= a | b | c | d;
        to[0] = (uint8_t)(bits >> 16), to[1] = (uint8_t)(bits >> 8), to[2] = (uint8_t)bits;
    }
    return all < 0 ? NULL : to - padding;
}

/* Turns the column's text from `start` into the bytes that it spells. Returns whether it is sure of them. */
static int decode_binary(Column *column, size_t start) {
    if (!has_room(column, column->used + 1)) return 0;
    uint8_t *first = column->text + start, *end = column->text + column->used;
    if (!(end = column->flags & IS_HEX ? from_hex(first, end) : from_base64(first, end))) return 0;
    size_t size = (size_t)(end - first), width = column->kind == K_BINARY ? (size_t)column->high : size;
    if (size > (uint64_t)column->high || !has_room(column, start + width)) return 0;
    memset(column->text + start + size, 0, width - size);
    column->used = start + width;
    return 1;
}

static inline Text read_uuid_digits(Text p, Column *column, size_t row, int dashed) {
    uint8_t bytes[16];
    int32_t all = 0;
    for (size_t i = 0; i < 16; i++, p += 2) {
        if (dashed && (i == 4 || i == 6 || i == 8 || i == 10) && *p++ != '-') return NULL;
        int32_t byte = read_hex(p, 2);
        all |= byte;
        bytes[i] = (uint8_t)byte;
    }
    put(column, row, bytes, 16);
    return all < 0 ? NULL : p;
}

static Text read_uuid(Text p, Column *column, size_t row) {
    uint8_t closing = *p == '{' ? '}' : *p == '(' ? ')' : 0;
    if (!closing) return p[8] == '-' ? read_uuid_digits(p, column, row, 1) : read_uuid_digits(p, column, row, 0);
    return (p = read_uuid_digits(p + 1, column, row, 1)) && *p == closing ? p + 1 : NULL;
}
