/* Reads bit, the integers, decimal, money, float and real. */

static const uint64_t POWERS[] = {
    1ull, 10ull, 100ull, 1000ull, 10000ull, 100000ull, 1000000ull, 10000000ull, 100000000ull, 1000000000ull,
    10000000000ull, 100000000000ull, 1000000000000ull, 10000000000000ull, 100000000000000ull, 1000000000000000ull,
    10000000000000000ull, 100000000000000000ull, 1000000000000000000ull};

/* Reads the sign and whole part of a JSON number. `value` may have overflowed if there are more than 19 digits. */
static inline Text read_whole(Text p, int *negative, uint64_t *value, size_t *digits) {
    p += *negative = *p == '-';
    Text start = p;
    uint64_t sum = 0;
    if (!is_digit(*p)) return NULL;
    if (*p == '0') start = ++p;
    else while (is_digit(*p)) sum = sum * 10 + (*p++ - '0');
    *value = sum;
    *digits = (size_t)(p - start);
    return p;
}

static Text skip_number(Text p) {
    int negative;
    uint64_t value;
    size_t digits;
    if (!(p = read_whole(p, &negative, &value, &digits))) return NULL;
    if (*p == '.') {
        if (!is_digit(*++p)) return NULL;
        while (is_digit(*p)) p++;
    }
    if ((*p | 0x20) == 'e') {
        p += 1 + (p[1] == '-' || p[1] == '+');
        if (!is_digit(*p)) return NULL;
        while (is_digit(*p)) p++;
    }
    return p;
}

/* The readers below may stop early, as at an exponent. The caller then finds no comma or quote, and is unsure. */
static inline Text read_bit(Text p, Column *column, size_t row) {
    size_t size = !memcmp(p, "true", 4) ? 4 : !memcmp(p, "false", 5) ? 5 : *p == '0' || *p == '1';
    column->slots[row] = *p == 't' || *p == '1';
    return size ? p + size : NULL;
}

static inline Text read_integer(Text p, Column *column, size_t row) {
    int negative;
    uint64_t size;
    size_t digits;
    if (!(p = read_whole(p, &negative, &size, &digits)) || digits > 19 || size > INT64_MAX) return NULL;
    if (p[0] == '.' && p[1] == '0')
        for (p++; *p == '0';) p++;
    int64_t value = negative ? -(int64_t)size : (int64_t)size;
    if (value < column->low || value > column->high) return NULL;
    if (column->width == 8) put(column, row, &value, 8);
    else if (column->width == 4) put(column, row, &(int32_t){(int32_t)value}, 4);
    else if (column->width == 2) put(column, row, &(int16_t){(int16_t)value}, 2);
    else column->slots[row] = (uint8_t)value;
    return p;
}

/* Multiplies a 128-bit number by ten and adds a digit. It uses two halves, as not every compiler has such a type. */
static inline void append_digit(uint64_t halves[2], unsigned digit) {
    uint64_t bottom = (halves[0] & 0xFFFFFFFF) * 10 + digit, middle = (halves[0] >> 32) * 10 + (bottom >> 32);
    halves[0] = middle << 32 | (bottom & 0xFFFFFFFF);
    halves[1] = halves[1] * 10 + (middle >> 32);
}

static inline Text read_decimal(Text p, Column *column, size_t row) {
    int negative, places = 0, scale = column->scale;
    uint64_t units[2] = {0, 0};
    size_t digits;
    if (!(p = read_whole(p, &negative, units, &digits)) || digits > 19 || (long long)digits > column->low) return NULL;
    int has_fraction = *p == '.';
    if (has_fraction && !is_digit(*++p)) return NULL;
    if (digits + scale <= 18) {
        for (; has_fraction && places < scale && is_digit(*p); places++) units[0] = units[0] * 10 + (*p++ - '0');
        units[0] *= POWERS[scale - places];
    } else {
        for (; places < scale; places++) append_digit(units, has_fraction && is_digit(*p) ? *p++ - '0' : 0);
    }
    if (has_fraction && is_digit(*p)) {
        if (*p >= '5') {
            if (units[1] || units[0] >= (uint64_t)column->high) return NULL; /* it might carry into a new digit */
            units[0]++;
        }
        for (; is_digit(*p); p++)
            if (*p != '0') column->states[row] |= IS_ROUNDED;
    }
    /* Counting the whole digits is enough for a decimal. money and smallmoney, both under 20 digits, hold less. */
    if (column->low + scale < 20 && units[0] > (uint64_t)column->high) return NULL;
    if (negative) {
        units[1] = ~units[1] + !units[0];
        units[0] = 0 - units[0];
    }
    put(column, row, units, 16);
    return p;
}

/* Finds the double nearest to units * 10^exponent, where that is quick. Returns whether it has. */
static inline int scale_exactly(uint64_t units, int exponent, double *value) {
    if (exponent < -18 || exponent > 18) return 0;
    uint64_t power = POWERS[abs(exponent)];
    if (units <= 1ull << 53) { /* both numbers are exact, so one operation rounds correctly */
        *value = exponent < 0 ? (double)units / (double)power : (double)units * (double)power;
        return 1;
    }
#if defined(__SIZEOF_INT128__) && defined(__GNUC__) && !defined(_WIN32)
    if (exponent > 0) return 0;
    /* The quotient has 63 or 64 bits. Its last notes any remainder, so that converting it rounds correctly. */
    int above = __builtin_clzll(units), below = __builtin_clzll(power);
    __uint128_t dividend = (__uint128_t)(units << above) << 63;
    uint64_t divisor = power << below, quotient = (uint64_t)(dividend / divisor);
    *value = (double)(quotient | ((__uint128_t)quotient * divisor != dividend)) / (double)(1ull << 63);
    *value = *value * (double)(1ull << below) / (double)(1ull << above);
    return 1;
#else
    return 0;
#endif
}

static Text read_float(Text p, Column *column, size_t row) {
    Text end = skip_number(p);
    char copy[48];
    if (!end || end - p >= (long)sizeof copy) return NULL;
    uint64_t units = 0;
    int digits = 0, exponent = 0;
    Text q = p + (*p == '-'), point = NULL;
    for (; q < end && (is_digit(*q) || *q == '.'); q++) {
        if (*q == '.') point = q;
        else digits += digits || *q != '0', units = units * 10 + (*q - '0');
    }
    for (Text e = q; e < end && exponent < 1000; e++)
        if (is_digit(*e)) exponent = exponent * 10 + (*e - '0');
    exponent = (q < end && q[1] == '-' ? -exponent : exponent) - (point ? (int)(q - point) - 1 : 0);
    double value;
    if (digits <= 19 && scale_exactly(units, exponent, &value)) {
        value = *p == '-' ? -value : value;
    } else {
        memcpy(copy, p, (size_t)(end - p));
        copy[end - p] = 0;
        value = PyOS_string_to_double(copy, NULL, NULL);
        if (value == -1 && PyErr_Occurred()) return PyErr_Clear(), NULL;
    }
    double largest = column->width == 4 ? FLT_MAX : DBL_MAX;
    if (!(-largest <= value && value <= largest)) return NULL;
    /* Adding zero turns a negative zero into a positive one. SQL Server has no negative zero. */
    if (column->width == 4) put(column, row, &(float){(float)value + 0.0f}, 4);
    else put(column, row, &(double){value + 0.0}, 8);
    return end;
}
