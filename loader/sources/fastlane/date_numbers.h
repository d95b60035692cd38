/* Reads dates that are written as numbers. See coercion/date_numbers.py. */

#define DAYS_TO_1900 693595
#define MILLISECONDS_A_DAY 86400000
#define EXCEL_LEAP_DAY 60

typedef struct {
    int64_t whole;
    Text fraction;
    int places;   /* the digits of the fraction, without the zeros at its end */
    int negative; /* -0 is not */
} DateNumber;

/* Whether the text has something that no spelling of a number has. */
static int is_no_number(Text p, Text end) {
    for (; p < end; p++)
        if (*p == ':' || *p == '/' || (is_letter(*p) && (*p | 0x20) != 'e') || (is_digit(*p) && p[1] == '-')) return 1;
    return 0;
}

static inline Match match_number(Text start, Text end, DateNumber *number) {
    int has_sign = *start == '-';
    Text point = read_count(start + has_sign, &number->whole), p = point;
    if (*point == '.' || *point == ',')
        for (p++; is_digit(*p);) p++;
    if (p != end || point == start + has_sign || p == point + 1) return is_no_number(start, end) ? M_NO_MATCH : M_UNSURE;
    if (*point == ',' && (has_sign || (point - start <= 3 && p - point == 4))) return M_UNSURE; /* perhaps thousands */
    while (p > point + 1 && p[-1] == '0') p--;
    number->fraction = point + 1;
    number->places = p > point ? (int)(p - number->fraction) : 0;
    number->negative = has_sign && (number->whole || number->places);
    return number->places > 18 ? M_UNSURE : M_READ;
}

static inline Match from_julian(const DateNumber *number, Moment *moment) {
    if (number->negative || number->places || number->whole >= 1000000) return M_NO_MATCH;
    if (!number->whole) return M_NO_DATE;
    int whole = (int)number->whole;
    return add_day(moment, year_day_number(1900 + whole / 1000, whole % 1000)) ? M_READ : M_UNSURE;
}

/* One unit is 10^places ticks. */
static inline Match from_epoch(const DateNumber *number, int places, Moment *moment) {
    int64_t unit = (int64_t)POWERS[places];
    if (number->whole > LAST_TICK / unit) return M_OUT_OF_RANGE;
    moment->ticks = number->whole * unit;
    if (number->places) read_fraction(number->fraction, places, moment);
    if (number->negative) {
        moment->ticks = -moment->ticks - (moment->rest > 0);
        moment->rest = moment->rest ? FINE - moment->rest : 0;
    }
    moment->ticks += UNIX_DAYS * DAY;
    return within_years(moment);
}

static inline Match from_excel(const DateNumber *number, int is_time, Moment *moment) {
    if (number->negative || number->whole >= 10000000) return M_NO_MATCH;
    /* Long multiplication from the last digit gives the exact count of half milliseconds. */
    uint32_t halves = 0;
    for (int i = number->places; i--;)
        halves = ((uint32_t)(number->fraction[i] - '0') * 2 * MILLISECONDS_A_DAY + halves) / 10;
    moment->ticks = number->whole * DAY + (int64_t)((halves + 1) / 2) * 10000;
    int64_t serial = moment->ticks / DAY;
    if (is_time) return serial ? M_UNSURE : M_READ;
    if (!serial || serial == EXCEL_LEAP_DAY) return M_UNSURE;
    if (serial > LAST_TICK / DAY) return M_OUT_OF_RANGE;
    moment->ticks += (DAYS_TO_1900 - 1 - (serial > EXCEL_LEAP_DAY)) * DAY;
    return within_years(moment);
}
