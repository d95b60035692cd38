/* Reads dates that have an English month name and a four-digit year. See coercion/date_names.py. */

/* Returns a word's first three letters in lower case, as a number that is quick to compare. */
static inline uint32_t stem(const void *word) {
    uint32_t letters;
    memcpy(&letters, word, 4);
    return (letters | 0x202020) & 0xFFFFFF;
}

static inline Text skip_word(Text p) {
    while (is_letter(*p)) p++;
    return p;
}

static inline int is_word(Text p, Text end, const char *lower_case) {
    while (p < end && (*p | 0x20) == *lower_case) p++, lower_case++;
    return p == end && !*lower_case;
}

/* Reads a whole word that is one of the names, or its first three letters. `number` counts from 1. */
static inline Text read_name(Text p, const char names[][10], int count, int *number) {
    Text end = skip_word(p);
    int found = 0;
    if (end - p < 3) return NULL;
    for (int i = 0; i < count; i++) found += (stem(names[i]) == stem(p)) * (i + 1); /* no branch to mispredict */
    *number = found;
    if (!found) return NULL;
    if (end - p == 3 || is_word(p, end, names[found - 1])) return end;
    return is_word(p, end, "sept") || is_word(p, end, "tues") || is_word(p, end, "thur") || is_word(p, end, "thurs")
           ? end : NULL;
}

static Text read_month(Text p, int *month) {
    static const char MONTHS[][10] = {"january", "february", "march",     "april",   "may",      "june",
                                      "july",    "august",   "september", "october", "november", "december"};
    return read_name(p, MONTHS, 12, month);
}

static Text read_weekday(Text p, int *weekday) {
    static const char WEEKDAYS[][10] = {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};
    return read_name(p, WEEKDAYS, 7, weekday);
}

/* `weekday` is 0 if the text names none. */
static inline int falls_on(int days, int weekday) { return !weekday || days % 7 + 1 == weekday; }

static inline int is_half(uint8_t c) { return (c | 0x20) == 'a' || (c | 0x20) == 'p'; }

static Text read_zone_name(Text p, int *unknown) {
    Text end = skip_word(p);
    *unknown = !(is_word(p, end, "utc") || is_word(p, end, "gmt") || is_word(p, end, "ut") || is_word(p, end, "z"));
    return !*unknown || is_word(p, end, "msk") || (end - p >= 2 && end - p <= 5 && (end[-1] | 0x20) == 't') ? end : NULL;
}

/* Returns `start` if no zone follows. */
static Text read_any_zone(Text start, Moment *moment) {
    Text p = skip_blanks(start);
    if ((stem(p) == stem("utc") || stem(p) == stem("gmt")) && (p[3] == '+' || p[3] == '-')) p += 3;
    if (is_letter(*p)) return read_zone_name(p, &moment->unknown_zone);
    if (*p != '+' && *p != '-') return start;
    if (!(p = read_offset(p, moment)) || p[0] != ' ' || p[1] != '(' || !is_letter(p[2])) return p;
    for (p += 2; is_letter(*p) || *p == ' ';) p++; /* JavaScript adds the zone's name */
    return *p == ')' ? p + 1 : NULL;
}

static Text read_any_clock(Text p, Moment *moment) {
    int hour, minute, second = 0;
    if (!(p = read_digits(p, 1, 2, &hour)) || (*p != ':' && (*p != '.' || p[3] != '.'))) return NULL;
    if (!(p = read_digits(p + 1, 2, 2, &minute))) return NULL;
    if (*p == ':' || *p == '.') {
        if (!(p = read_digits(p + 1, 2, 2, &second))) return NULL;
        Text mark = p;
        if ((*mark == '.' || *mark == ',' || *mark == ':') && !(p = read_fraction(p + 1, 7, moment))) return NULL;
        if (*mark == ':' && p - mark != 4) return NULL;
    }
    Text half = skip_blanks(p);
    if (is_half(*half) && (half[1 + (half[1] == '.')] | 0x20) == 'm') {
        hour = hour_of_day(hour, (*half | 0x20) == 'p');
        p = half + 2 + (half[1] == '.');
        p += *p == '.';
    }
    return add_clock(moment, hour, minute, second) ? p : NULL;
}

static inline Text skip_gap(Text p) { return *p == '-' || *p == '/' ? p + 1 : skip_blanks(p + (*p == '.' || *p == ',')); }

/* Reads the time that may follow a date. */
static Text read_time_after(Text p, Moment *moment) {
    if (*p == ':' || (*p | 0x20) == 't') p++;
    else if (p[*p == ','] != ' ') return p;
    else if (!memcmp(p = skip_blanks(p + 1), "at ", 3)) p += 3;
    return (p = read_any_clock(p, moment)) ? read_any_zone(p, moment) : NULL;
}

/* Reads the end of `Fri Mar 15 15:04:05 UTC 2024`, or of `Fri Mar 15 15:04:05 2024 +0100`. */
static Text read_time_and_year(Text p, Moment *moment, int *year) {
    Text clock_end = read_any_clock(skip_blanks(p), moment);
    if (!clock_end || !(p = read_any_zone(clock_end, moment)) || *p != ' ') return NULL;
    int has_zone = p != clock_end;
    return (p = read_digits(skip_blanks(p), 4, 4, year)) && !has_zone ? read_any_zone(p, moment) : p;
}

static Text read_named(Text p, Moment *moment) {
    int weekday = 0, year = 0, month = 0, day = 0, has_time = 0;
    Text next = read_weekday(p, &weekday);
    if (next) {
        if (next[*next == ','] != ' ') return NULL;
        p = skip_blanks(next + 1);
    } else if (weekday) return NULL;
    if (is_letter(*p)) {
        if (!(next = read_month(p, &month)) || !(p = read_digits(skip_gap(next), 1, 2, &day)) || is_digit(*p)) return NULL;
        if ((has_time = !read_digits(skip_gap(p), 4, 4, &year)))
            p = *next == ' ' && *p == ' ' ? read_time_and_year(p, moment, &year) : NULL;
        else p = skip_gap(p) + 4;
    } else if ((next = read_digits(p, 4, 4, &year))) {
        if ((p = read_month(skip_gap(next), &month))) p = read_digits(skip_gap(p), 1, 2, &day);
    } else if ((p = read_digits(p, 1, 2, &day)) && (p = read_month(skip_gap(p), &month)))
        p = read_digits(skip_gap(p), 4, 4, &year);
    int days = day_number(year, month, day);
    if (!p || !add_day(moment, days) || !falls_on(days, weekday)) return NULL;
    return has_time ? p : read_time_after(p, moment);
}
