/* Reads the spellings that need no date_format. See coercion/date_text.py. */

static inline Text read_point(Text p, Moment *moment) {
    return *p == '.' || *p == ',' ? read_fraction(p + 1, 7, moment) : p;
}

static inline Text read_clock(Text p, Moment *moment) {
    int hour, minute, second = 0;
    if (!(p = read_digits(p, 1, 2, &hour)) || *p != ':' || (minute = two_digits(p + 1)) > 59) return NULL;
    if (*(p += 3) == ':') p = (second = two_digits(p + 1)) > 59 ? NULL : read_point(p + 3, moment);
    return add_clock(moment, hour, minute, second) ? p : NULL;
}

static Text read_basic_clock(Text p, Moment *moment) {
    int hour = two_digits(p), minute = two_digits(p + 2), second = 0;
    if (hour > 23 || minute > 59) return NULL;
    if (is_digit(*(p += 4))) p = (second = two_digits(p)) > 59 ? NULL : read_point(p + 2, moment);
    return add_clock(moment, hour, minute, second) ? p : NULL;
}

static inline Text read_zone(Text p, Moment *moment) {
    p += *p == ' ';
    return *p == '+' || *p == '-' ? read_offset(p, moment) : p + ((*p | 0x20) == 'z');
}

/* Reads what follows the year in ISO 8601, extended or basic, or in a date with slashes. */
static Text read_after_year(Text p, int year, Moment *moment) {
    int month, day;
    if (is_digit(*p)) {
        if (!add_day(moment, day_number(year, two_digits(p), two_digits(p + 2)))) return NULL;
        if ((*(p += 4) | 0x20) == 't') p = read_basic_clock(p + 1, moment);
    } else {
        if (!(p = read_digits(p + 1, 1, 2, &month)) || (*p != '-' && *p != '/')) return NULL;
        if (!(p = read_digits(p + 1, 1, 2, &day)) || !add_day(moment, day_number(year, month, day))) return NULL;
        if ((*p | 0x20) == 't' || (*p == ' ' && is_digit(p[1]))) p = read_clock(p + 1, moment);
    }
    return p ? read_zone(p, moment) : NULL;
}

/* Reads what follows `/Date(`. */
static Match match_microsoft(Text p, Text end, Moment *moment) {
    int negative = *p == '-';
    int64_t milliseconds;
    Text digits = p + negative;
    p = read_count(digits, &milliseconds);
    if (p == digits || p - digits > 16) return M_UNSURE;
    if ((*p == '+' || *p == '-') && (!is_digit(p[3]) || !(p = read_offset(p, moment)))) return M_UNSURE;
    if (end - p != 2 || p[0] != ')' || p[1] != '/') return M_UNSURE;
    if (milliseconds > LAST_TICK / 10000) return M_OUT_OF_RANGE;
    moment->ticks = UNIX_DAYS * DAY + (negative ? -milliseconds : milliseconds) * 10000 + moment->offset * MINUTE;
    return within_years(moment);
}

static Match match_plain(Text p, Text end, Moment *moment) {
    int year;
    if (!memcmp(p, "/Date(", 6)) return match_microsoft(p + 6, end, moment);
    Text next = read_digits(p, 4, 4, &year);
    if (next && (is_digit(*next) || ((*next == '-' || *next == '/') && is_digit(next[1]))))
        return read_after_year(next, year, moment) == end ? M_READ : M_UNSURE;
    if (read_named(p, moment) == end) return M_READ;
    p += *p == '-' || *p == '+';
    return skip_word(p) == end && is_word(p, end, "infinity") ? M_OUT_OF_RANGE : M_UNSURE;
}
