/* Reads the less usual spellings of numbers and flags, and values with spaces around them, once the quick readers have given up. */

enum { MOST_DIGITS = 60 };

/* Rewrites a number such as +007, .5 or 1.5e3 with no exponent, as JSON allows it. `to` needs 3 * MOST_DIGITS bytes. */
static uint8_t *write_plain_number(uint8_t *to, Text p, Text end) {
    uint8_t digits[MOST_DIGITS];
    int count = 0, point = -1, exponent = 0, first = 0;
    if (end - p > MOST_DIGITS) return NULL;
    if (*p == '-') *to++ = '-';
    for (p += *p == '-' || *p == '+'; p < end && (is_digit(*p) || (*p == '.' && point < 0)); p++) {
        if (*p == '.') point = count;
        else digits[count++] = *p;
    }
    if (point < 0) point = count;
    if (p < end && (*p | 0x20) == 'e') {
        int sign = p[1] == '-' ? -1 : 1;
        if ((p += 1 + (p[1] == '-' || p[1] == '+')) >= end) return NULL;
        for (; p < end && is_digit(*p); p++)
            if ((exponent = exponent * 10 + (*p - '0')) > MOST_DIGITS) return NULL;
        point += sign * exponent;
    }
    if (!count || p != end) return NULL;
    while (first < point && (first >= count || digits[first] == '0')) first++;
    if (first >= point) *to++ = '0';
    for (int i = first; i < point; i++) *to++ = i < count ? digits[i] : '0';
    if (point < count) *to++ = '.';
    for (int i = point; i < count; i++) *to++ = i < 0 ? '0' : digits[i];
    return to;
}

/* These words are the _FLAGS of coercion/numbers.py, in any case. */
static int read_flag(Text p, size_t size, Column *column, size_t row) {
    static const char *const WORDS[] = {"true", "false", "yes", "no"};
    for (int word = 0; word < 4; word++) {
        size_t i = 0;
        while (i < size && (p[i] | 0x20) == WORDS[word][i]) i++;
        if (i == size && (size == 1 || !WORDS[word][i])) return column->slots[row] = word % 2 == 0, 1;
    }
    return 0;
}

/* Takes a value's text without any quotes. Returns whether it has stored the value. */
static int read_unusual(Text p, Text end, Column *column, size_t row) {
    int is_padded = p < end && (*p == ' ' || end[-1] == ' ');
    while (p < end && *p == ' ') p++;
    while (p < end && end[-1] == ' ') end--;
    if (p == end) return 0;
    column->states[row] = IS_VALUE | (is_padded && column->flags & IS_TRIMMED ? WAS_TRIMMED : 0);
    if (column->kind == K_UUID) return is_padded && read_uuid(p, column, row) == end; /* only a string has blanks */
    if (column->kind == K_BIT) return read_flag(p, (size_t)(end - p), column, row);
    if (column->kind != K_INTEGER && column->kind != K_DECIMAL && column->kind != K_FLOAT) return 0;
    uint8_t plain[3 * MOST_DIGITS], *last = write_plain_number(plain, p, end);
    if (!last) return 0;
    *last = 0;
    if (column->kind == K_INTEGER) return read_integer(plain, column, row) == last;
    return (column->kind == K_DECIMAL ? read_decimal(plain, column, row) : read_float(plain, column, row)) == last;
}
