/* Checks UTF-8, and whether text fits its column. */

static inline int continues(uint8_t byte) { return (byte & 0xC0) == 0x80; }

static inline Text read_utf8(Text p, int32_t *point) {
    if (*p < 0xC2 || !continues(p[1])) return NULL;
    if (*p < 0xE0) return *point = (p[0] & 0x1F) << 6 | (p[1] & 0x3F), p + 2;
    if (!continues(p[2])) return NULL;
    *point = (p[0] & 0x0F) << 12 | (p[1] & 0x3F) << 6 | (p[2] & 0x3F);
    if (*p < 0xF0) return *point < 0x800 || (*point >= 0xD800 && *point <= 0xDFFF) ? NULL : p + 3;
    *point = *point << 6 | (p[3] & 0x3F);
    return *p < 0xF5 && continues(p[3]) && *point >= 0x10000 && *point <= 0x10FFFF ? p + 4 : NULL;
}

static inline size_t write_utf8(uint8_t *to, int32_t point) {
    if (point < 0x80) return *to = (uint8_t)point, 1;
    size_t size = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i; i--, point >>= 6) to[i] = 0x80 | (point & 0x3F);
    to[0] = (uint8_t)(0xFF00 >> size | point);
    return size;
}

#ifdef HAS_SSE2
static inline __m128i equal(__m128i bytes, int byte) { return _mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)byte)); }

/* Returns a bit for each of 16 bytes that starts a character that is overlong, a surrogate, or past U+10FFFF. */
static inline unsigned bad_long_characters(Text p) {
    __m128i bytes = _mm_loadu_si128((const __m128i *)p), next = _mm_loadu_si128((const __m128i *)(p + 1));
    __m128i under_90 = _mm_cmplt_epi8(next, _mm_set1_epi8((char)0x90));
    __m128i under_a0 = _mm_cmplt_epi8(next, _mm_set1_epi8((char)0xA0));
    __m128i bad = _mm_or_si128(_mm_and_si128(under_a0, equal(bytes, 0xE0)), _mm_andnot_si128(under_a0, equal(bytes, 0xED)));
    bad = _mm_or_si128(bad, _mm_and_si128(under_90, equal(bytes, 0xF0)));
    bad = _mm_or_si128(bad, _mm_andnot_si128(under_90, equal(bytes, 0xF4)));
    __m128i from_f5 = equal(_mm_min_epu8(bytes, _mm_set1_epi8((char)0xF5)), 0xF5);
    return (unsigned)_mm_movemask_epi8(_mm_or_si128(bad, from_f5));
}

/* The text must be followed by 32 zero bytes. Each mask has a bit for each of 16 bytes. */
static int is_utf8(Text p, Text end) {
    unsigned bad = 0, must_continue = 0;
    for (; p <= end; p += 16, must_continue >>= 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)p);
        unsigned high = (unsigned)_mm_movemask_epi8(bytes);
        unsigned starts = high & (unsigned)_mm_movemask_epi8(_mm_slli_epi16(bytes, 1));
        unsigned of_three = starts & (unsigned)_mm_movemask_epi8(_mm_slli_epi16(bytes, 2));
        must_continue |= starts << 1;
        if (of_three) {
            must_continue |= of_three << 2 | (of_three & (unsigned)_mm_movemask_epi8(_mm_slli_epi16(bytes, 3))) << 3;
            bad |= bad_long_characters(p);
        }
        bad |= (must_continue & 0xFFFF) ^ high ^ starts;
        bad |= (unsigned)_mm_movemask_epi8(equal(_mm_or_si128(bytes, _mm_set1_epi8(1)), 0xC1)); /* overlong ASCII */
    }
    return !bad;
}
#else
static int is_utf8(Text p, Text end) {
    for (int32_t point; p && p < end;) p = *p < 0x80 ? p + 1 : read_utf8(p, &point);
    return p != NULL;
}
#endif

/* What is known of a text: that it has more than ASCII, and that those bytes came straight from the input. */
enum { IS_WIDE = 1, IS_UNCHECKED = 2 };

static int wide_text_fits(Column *column, size_t start, int traits) {
    if (!has_room(column, column->used + 32)) return 0;
    Text p = column->text + start, end = column->text + column->used;
    size_t size = column->used - start;
    memset(column->text + column->used, 0, 32);
    if (traits & IS_UNCHECKED && !is_utf8(p, end)) return 0;
    if (column->kind == K_VARCHAR) {
        for (size = 0; p < end; size++) {
            int32_t point;
            if (*p < 0x80) p++;
            else if (!(p = read_utf8(p, &point)) || point > 0xFFFF) return 0;
            else if (!(column->characters[point >> 3] >> (point & 7) & 1)) return 0;
        }
    } else if (column->kind == K_NVARCHAR && size > (uint64_t)column->high) {
        for (size = 0; p < end; p++) size += !continues(*p) + (*p >= 0xF0); /* in UTF-16 units */
    }
    return size <= (uint64_t)column->high;
}

/* Whether the column's text from `start` is valid UTF-8, in its code page, and short enough. */
static inline int text_fits(Column *column, size_t start, int traits) {
    return traits ? wide_text_fits(column, start, traits) : column->used - start <= (uint64_t)column->high;
}

/* Whether the text from `start` may be one of NULL_MARKERS, or a JSON object. Python searches only such columns. */
static inline int is_suspect(const Column *column, size_t start) {
    size_t size = column->used - start;
    if (size < 2) return 0;
    Text text = column->text + start;
    return *text == '{' || *text == '\\' || (size == 4 && !memcmp(text, "NULL", 4));
}
