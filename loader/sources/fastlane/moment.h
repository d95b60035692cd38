/* A date or time as it was written, and the pieces that every spelling shares. See coercion/moment.py. */

#define SECOND 10000000ll
#define MINUTE (60 * SECOND)
#define DAY (86400 * SECOND)
#define UNIX_DAYS 719162
#define LAST_TICK (3652059 * DAY - 1)
#define FINE 100000000000000ll

typedef struct {
    int64_t ticks;    /* the local time, in units of 100 ns since 0001-01-01 */
    int64_t rest;     /* the remaining fraction of a tick, in units of 1/FINE */
    int offset;       /* minutes */
    int unknown_zone; /* whether a zone's name hides the true offset */
} Moment;

/* What the Python rule would make of a text. Every refusal but "outside the years 1 to 9999" is M_UNSURE. */
typedef enum { M_UNSURE, M_READ, M_NO_MATCH, M_OUT_OF_RANGE, M_NO_DATE } Match;

static inline int is_letter(uint8_t c) { return (uint8_t)((c | 0x20) - 'a') < 26; }

static inline Text skip_blanks(Text p) {
    while (*p == ' ') p++;
    return p;
}

/* Returns 100 if the bytes are not both digits, which is outside every range that is checked. */
static inline int two_digits(Text p) {
    return is_digit(p[0]) && is_digit(p[1]) ? (p[0] - '0') * 10 + p[1] - '0' : 100;
}

/* Reads as many digits as there are, up to `most`. */
static inline Text read_digits(Text p, int least, int most, int *value) {
    int count = 0, sum = 0;
    for (; count < most && is_digit(p[count]); count++) sum = sum * 10 + p[count] - '0';
    *value = sum;
    return count < least ? NULL : p + count;
}

/* A number too large for any date stays too large, and does not overflow. */
static inline Text read_count(Text p, int64_t *value) {
    int64_t sum = 0;
    for (; is_digit(*p); p++)
        if (sum < 100 * FINE) sum = sum * 10 + *p - '0';
    *value = sum;
    return p;
}

/* A century's year is a leap year if 16 divides it. Testing for 4 first would be a branch that is hard to predict. */
static inline int is_leap(unsigned year) { return !(year & (year % 100 ? 3 : 15)); }

/* Returns the days since 0001-01-01, or -1 if there is no such date. */
static inline int day_number(int year, int month, int day) {
    static const int BEFORE[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    if (year < 1 || month < 1 || month > 12 || day < 1) return -1;
    int leap = is_leap((unsigned)year);
    unsigned years = (unsigned)year - 1;
    if (day > BEFORE[month] - BEFORE[month - 1] + (leap & (month == 2))) return -1;
    return (int)(years * 365 + years / 4 - years / 100 + years / 400) + BEFORE[month - 1] + (leap & (month > 2)) + day - 1;
}

/* The same for a day of the year. */
static inline int year_day_number(int year, int day) {
    return year < 1 || day < 1 || day > 365 + is_leap((unsigned)year) ? -1 : day_number(year, 1, 1) + day - 1;
}

/* These two return whether there is such a day or time. */
static inline int add_day(Moment *moment, int days) {
    moment->ticks += days * DAY;
    return days >= 0;
}

static inline int add_clock(Moment *moment, int hour, int minute, int second) {
    moment->ticks += ((hour * 60 + minute) * 60 + second) * SECOND;
    return hour < 24 && minute < 60 && second < 60;
}

/* Converts an hour of the twelve-hour clock. Returns 24 if there is no such hour. */
static inline int hour_of_day(int hour, int is_afternoon) {
    return hour < 1 || hour > 12 ? 24 : hour % 12 + 12 * is_afternoon;
}

/* Adds the digits after a point, of which the first `places` are whole ticks. There must be at least one. */
static inline Text read_fraction(Text p, int places, Moment *moment) {
    int ticks;
    Text end = read_digits(p, 1, places, &ticks);
    if (!end) return NULL;
    moment->ticks += ticks * (int64_t)POWERS[places - (end - p)];
    for (int place = 13; is_digit(*end); place--, end++)
        if (place >= 0) moment->rest += (*end - '0') * (int64_t)POWERS[place];
    return end;
}

/* Reads +hh, +hhmm or +hh:mm, from its sign. */
static inline Text read_offset(Text p, Moment *moment) {
    int hours = two_digits(p + 1), has_colon = p[3] == ':', has_minutes = has_colon || is_digit(p[3]);
    int minutes = has_minutes ? two_digits(p + 3 + has_colon) : 0, total = hours * 60 + minutes;
    moment->offset = *p == '-' ? -total : total;
    return minutes < 60 && total <= 14 * 60 ? p + 3 + has_colon + 2 * has_minutes : NULL;
}

static inline Match within_years(const Moment *moment) {
    return moment->ticks < 0 || moment->ticks > LAST_TICK ? M_OUT_OF_RANGE : M_READ;
}
