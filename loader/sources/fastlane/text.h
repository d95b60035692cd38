/* Reads JSON strings. */

/* Returns how many of 16 bytes come before a quote, a backslash or a control byte, and notes if any is not ASCII. */
#ifdef HAS_SSE2
static inline size_t plain_bytes(Text p, unsigned *wide) {
    __m128i bytes = _mm_loadu_si128((const __m128i *)p);
    __m128i controls = equal(_mm_max_epu8(bytes, _mm_set1_epi8(0x1F)), 0x1F);
    unsigned stops = (unsigned)_mm_movemask_epi8(_mm_or_si128(controls, _mm_or_si128(equal(bytes, '"'), equal(bytes, '\\'))));
    *wide |= (unsigned)_mm_movemask_epi8(bytes) & (stops ^ (stops - 1));
    return (size_t)__builtin_ctz(stops | 1 << 16);
}
#else
static inline size_t plain_bytes(Text p, unsigned *wide) {
    size_t size = 0;
    for (; size < 16 && p[size] >= ' ' && p[size] != '"' && p[size] != '\\'; size++) *wide |= p[size] & 0x80u;
    return size;
}
#endif

static inline Text read_escape(Text p, int32_t *point) {
    switch (p[1]) {
    case '"': case '\\': case '/': return *point = p[1], p + 2;
    case 'b': return *point = '\b', p + 2;
    case 'f': return *point = '\f', p + 2;
    case 'n': return *point = '\n', p + 2;
    case 'r': return *point = '\r', p + 2;
    case 't': return *point = '\t', p + 2;
    case 'u': break;
    default: return NULL;
    }
    if ((*point = read_hex(p + 2, 4)) <= 0) return NULL;
    if (*point < 0xD800 || *point > 0xDFFF) return p + 6;
    int32_t second = p[6] == '\\' && p[7] == 'u' ? read_hex(p + 8, 4) : 0;
    if (*point > 0xDBFF || second < 0xDC00 || second > 0xDFFF) return NULL;
    *point = 0x10000 + ((*point - 0xD800) << 10) + (second - 0xDC00);
    return p + 12;
}

/* Passes over a string. As in the Python lane, one that is not stored need not be valid Unicode. */
static inline Text skip_string(Text p) {
    unsigned wide = 0;
    for (p++;;) {
        size_t plain = plain_bytes(p, &wide);
        if (plain == 16) {
            p += 16;
            continue;
        }
        int32_t point;
        if (*(p += plain) == '"') return p + 1;
        if (*p != '\\' || (p[1] == 'u' ? read_hex(p + 2, 4) < 0 : !read_escape(p, &point))) return NULL;
        p += 2;
    }
}

/* Writes a quote, a backslash or a control character as Python's json.dumps does. */
static size_t write_escape(uint8_t *to, int32_t point) {
    static const char SHORT[] = "\"\\\b\f\n\r\t";
    const char *found = strchr(SHORT, point);
    if (found) return to[0] = '\\', to[1] = (uint8_t)"\"\\bfnrt"[found - SHORT], 2;
    memcpy(to, "\\u00", 4);
    to[4] = (uint8_t)('0' + point / 16), to[5] = (uint8_t)"0123456789abcdef"[point % 16];
    return 6;
}

/* Appends a string's text to the column, and adds to `traits`. With `as_json`, what JSON must escape stays escaped. */
static inline Text read_string(Text p, Column *column, int *traits, int as_json) {
    size_t used = column->used;
    unsigned wide = 0;
    for (p++;;) {
        if (!has_room(column, used + 32)) return NULL;
        uint8_t *to = column->text + used;
        size_t plain = plain_bytes(p, &wide);
        memcpy(to, p, 16);
        if (plain == 16) { /* a constant step lets the processor read ahead */
            p += 16, used += 16;
            continue;
        }
        p += plain, used += plain, to += plain;
        if (*p == '"') break;
        int32_t point;
        if (*p != '\\' || !(p = read_escape(p, &point))) return NULL;
        *traits |= point >= 0x80 ? IS_WIDE : 0;
        used += as_json && (point < ' ' || point == '"' || point == '\\') ? write_escape(to, point) : write_utf8(to, point);
    }
    *traits |= wide ? IS_WIDE | IS_UNCHECKED : 0;
    column->used = used;
    return p + 1;
}

/* The string is unescaped first, since .NET escapes the plus sign. */
static Text read_binary(Text p, Column *column) {
    size_t start = column->used;
    int traits = 0;
    return *p == '"' && (p = read_string(p, column, &traits, 0)) && decode_binary(column, start) ? p : NULL;
}
