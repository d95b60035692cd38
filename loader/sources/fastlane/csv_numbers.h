/* Rewrites a cell's number with a decimal point and no thousands separators, as sources/csv/numbers.py does. */

enum { DECIMAL_COMMA = 1, DOUBTFUL_POINT = 2 };

static inline int is_digit(uint8_t c) { return (uint8_t)(c - '0') < 10; }

static inline size_t count_digits(Text p, Text end) {
    Text start = p;
    while (p < end && is_digit(*p)) p++;
    return (size_t)(p - start);
}

/* Returns the size of the thousands separator at `p`, if a group of three digits follows it. Otherwise returns 0. */
static inline size_t separator_at(Text p, Text end) {
    if (end - p < 4) return 0;
    size_t size = *p == ',' || *p == '.' || *p == ' ' || *p == '\'' ? 1
                  : !memcmp(p, "\xC2\xA0", 2)                       ? 2
                  : !memcmp(p, "\xE2\x80\xAF", 3)                   ? 3
                                                                    : 0;
    if (!size || count_digits(p + size, end) != 3) return 0;
    return p + size + 3 < end && (p[size + 3] | 0x20) == 'e' ? 0 : size;
}

static inline void strip_blanks(Text *p, Text *end) {
    while (*p < *end && **p == ' ') ++*p;
    while (*p < *end && (*end)[-1] == ' ') --*end;
}

/* Takes off a minus sign that is written as (5), 5- or U+2212, and returns whether there was one. */
static inline int strip_ledger_sign(Text *p, Text *end) {
    if (*end - *p < 2) return 0;
    if (**p == '(' && (*end)[-1] == ')') return ++*p, --*end, 1;
    if ((*end)[-1] == '-') return --*end, 1;
    if (*end - *p > 3 && !memcmp(*p, "\xE2\x88\x92", 3)) return *p += 3, 1;
    return 0;
}

/* Writes at most the cell's own size. Returns the end of what it wrote, or NULL if it is unsure.
 * `mark` gets what the number shows of the file's decimal mark, where that is not known.
 */
static inline uint8_t *write_number(const Dialect *dialect, Text p, Text end, uint8_t *to, int *mark) {
    strip_blanks(&p, &end);
    int is_ledger = strip_ledger_sign(&p, &end); /* such a number has only digits, points and commas */
    if (is_ledger) *to++ = '-';
    else if (p < end && (*p == '-' || *p == '+')) *to++ = *p++;
    Text whole = p;
    while (p < end && is_digit(*p)) *to++ = *p++;
    if (p == end) return p > whole ? to : NULL;

    size_t digits = (size_t)(p - whole), groups = 0, size;
    int separator = *p, point = 0;
    if (is_ledger && separator != '.' && separator != ',') return NULL;
    if (digits && digits <= 3 && *whole != '0' && separator != dialect->decimal)
        for (; p < end && *p == separator && (size = separator_at(p, end)); p += size + 3, to += 3, groups++)
            memcpy(to, p + size, 3);
    if (groups == 1 && p == end && !dialect->decimal && (separator == '.' || separator == ',')) {
        if (separator == ',' || dialect->flags & SEMICOLONS) return NULL;
        memcpy(to - 3, p - 4, 4); /* it was no group, but a fraction */
        *mark = is_ledger ? 0 : DOUBTFUL_POINT;
        return to + 1;
    }
    if (end - p >= 2 && (*p == '.' || *p == ',') && is_digit(p[1])) {
        point = *p;
        if ((groups && point == separator) || (dialect->decimal && point != dialect->decimal)) return NULL;
        for (*to++ = '.', p++; p < end && is_digit(*p);) *to++ = *p++;
    } else if (!digits) {
        return NULL;
    }
    if (!groups && !is_ledger && end - p >= 2 && (*p | 0x20) == 'e') {
        size_t sign = p[1] == '-' || p[1] == '+', exponent = count_digits(p + 1 + sign, end);
        if (!exponent) return NULL;
        for (size = 1 + sign + exponent; size; size--) *to++ = *p++;
    }
    if (!dialect->decimal && (point == ',' || (groups && separator == '.'))) *mark = DECIMAL_COMMA;
    return p == end ? to : NULL;
}
