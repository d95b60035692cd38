/* Reads dates and times into a column, under the program that date_program.py has put in its `characters`.
 *
 * A program is a byte of settings, a list of null markers and a list of formats. An item of a list is its size in one
 * byte and then its bytes, and a size of 0 ends the list.
 */
#include "moment.h"
#include "date_names.h"
#include "date_numbers.h"
#include "date_text.h"
#include "date_format.h"

/* These must match date_program.py. */
enum { HAS_LISTS = 1, TRIMS = 2, NULL_IF_OUT_OF_RANGE = 4 };
enum { AS_UNKNOWN, AS_STEPS, AS_JULIAN, AS_EXCEL, AS_EPOCH_S, AS_EPOCH_MS }; /* a format's first byte */

/* Inlined into the loop over a record's values, these readers slow down every other type. */
#ifdef __GNUC__
#define NOT_INLINED __attribute__((noinline, unused))
#else
#define NOT_INLINED
#endif

#define LONGEST_DATE 96
#define DATE_ROOM (LONGEST_DATE + 48) /* for a copy of the text, which is made 16 bytes at a time, and zeros after it */

/* This must give the same result as round_ticks in coercion/temporal.py. */
static inline int64_t round_ticks(const Moment *moment, int scale) {
    int64_t ticks = moment->ticks;
    if (scale == 7) return ticks + (2 * moment->rest >= FINE);
    if (scale >= 0) {
        int64_t step = (int64_t)POWERS[7 - scale];
        return (ticks + step / 2) / step * step;
    }
    int64_t fraction = ticks % SECOND, steps = (fraction * 300 + moment->rest * 300 / FINE + SECOND / 2) / SECOND;
    ticks += (steps * 10 + 1) / 3 * 10000 - fraction;
    return scale == -1 ? ticks : (ticks + MINUTE / 2) / MINUTE * MINUTE;
}

/* Fits the moment to the column's type, and adds IS_ROUNDED to `state` if that changes it. */
static inline Match put_moment(const Moment *moment, Column *column, size_t row, uint8_t *state) {
    if (column->kind == K_DATE) {
        put(column, row, &(int32_t){(int32_t)(moment->ticks / DAY - UNIX_DAYS)}, 4);
        return moment->ticks % DAY || moment->rest ? M_UNSURE : M_READ;
    }
    if (column->kind == K_DATETIMEOFFSET && moment->unknown_zone) return M_UNSURE;
    int64_t ticks = round_ticks(moment, column->scale), utc = ticks - moment->offset * MINUTE;
    if (ticks < column->low || ticks > column->high) return M_OUT_OF_RANGE;
    if (ticks != moment->ticks || moment->rest) *state |= IS_ROUNDED;
    if (column->kind != K_DATETIMEOFFSET) return put(column, row, &ticks, 8), M_READ;
    put(column, row, (int64_t[]){utc, moment->offset}, 16);
    return utc < 0 || utc > LAST_TICK ? M_OUT_OF_RANGE : M_READ;
}

/* Tests eight bytes at once against a shape such as "00:00:00". Byte n of `pairs` gets the two digits at n as a number. */
static inline int has_shape(Text p, const char *shape, uint8_t pairs[8]) {
    const uint64_t ones = 0x0101010101010101;
    uint64_t word, expected;
    memcpy(&word, p, 8);
    memcpy(&expected, shape, 8);
    word ^= expected;
    /* Of a shape's bytes, only 0 lacks bit 3. It allows a difference of up to 9, and a separator allows none. */
    uint64_t slack = (~expected >> 3 & ones) * 9, sums = word * 10 + (word >> 8);
    memcpy(pairs, &sums, 8);
    return !(((word + (0x7F * ones - slack)) | word) & 0x80 * ones);
}

/* Reads the commonest ISO 8601 spellings where they lie. The caller must check that the value ends where this does. */
static inline Text read_iso(Text p, Column *column, size_t row) {
    Moment moment = {0, 0, 0, 0};
    uint8_t state = IS_VALUE, pairs[8];
    int is_time = column->kind == K_TIME, has_clock = is_time;
    if (*column->characters & HAS_LISTS) return NULL;
    if (!is_time) {
        if (!has_shape(p, "0000-00-", pairs)) return NULL;
        if (!add_day(&moment, day_number(pairs[0] * 100 + pairs[2], pairs[5], two_digits(p + 8)))) return NULL;
        has_clock = p[10] == 'T' || p[10] == ' ';
        p += 10 + has_clock;
    }
    if (has_clock) {
        if (!has_shape(p, "00:00:00", pairs) || !add_clock(&moment, pairs[0], pairs[3], pairs[6])) return NULL;
        if (has_shape(p += 8, ".0000000", pairs) && !is_digit(p[8])) {
            moment.ticks += ((pairs[0] * 100 + pairs[2]) * 100 + pairs[4]) * 100 + pairs[6];
            p += 8;
        } else if (*p == '.' && !(p = read_fraction(p + 1, 7, &moment))) return NULL;
        if (*p != '"' && !is_time) {
            p += *p == ' ' && (p[1] == '+' || p[1] == '-');
            if (!(p = *p == '+' || *p == '-' ? read_offset(p, &moment) : p + (*p == 'Z'))) return NULL;
        }
    }
    if (put_moment(&moment, column, row, &state) != M_READ) return NULL;
    column->states[row] = state;
    return p;
}

/* Whether the text, which starts with the marker's date, is its time too. See _moment in coercion/remedies.py. */
static int is_same_time(Text p, Text end, Text marker, size_t size) {
    uint8_t clock[LONGEST_DATE] = "00:00:00";
    size_t used = 8;
    if ((p[10] != 'T' && p[10] != ' ') || two_digits(p + 11) > 99 || p[13] != ':' || two_digits(p + 14) > 99) return 0;
    size_t written = p[16] == ':' && two_digits(p + 17) < 100 ? 8 : 5;
    memcpy(clock, p + 11, written);
    if (*(p += 11 + written) == '.' && is_digit(p[1])) {
        do clock[used++] = *p++;
        while (is_digit(*p));
        while (clock[used - 1] == '0') used--;
        used -= clock[used - 1] == '.';
    }
    p += *p == 'Z' ? 1 : !memcmp(p, "+00:00", 6) ? 6 : !memcmp(p, "+0000", 5) ? 5 : 0;
    if (p != end) return 0;
    if (used == 8 && !memcmp(clock, "00:00:00", 8)) return size == 10;
    return size == 11 + used && marker[10] == ' ' && !memcmp(marker + 11, clock, used);
}

static inline int is_marker(Text p, Text end, Text marker, size_t size, int kind) {
    if (*p != *marker) return 0;
    if ((size_t)(end - p) == size && !memcmp(p, marker, size)) return 1;
    if (kind == K_TIME || size < 10 || end - p < 16 || memcmp(p, marker, 10) || p[4] != '-' || p[7] != '-') return 0;
    return two_digits(p) < 100 && two_digits(p + 2) < 100 && two_digits(p + 5) < 100 && two_digits(p + 8) < 100
           && is_same_time(p, end, marker, size);
}

static inline Match match_under(Text format, Text p, Text end, int is_time, Moment *moment) {
    DateNumber number;
    if (*format == AS_STEPS) return match_format(format + 1, p, end, moment);
    Match match = *format == AS_UNKNOWN ? M_UNSURE : match_number(p, end, &number);
    if (match != M_READ) return match;
    if (*format == AS_JULIAN) return from_julian(&number, moment);
    if (*format == AS_EXCEL) return from_excel(&number, is_time, moment);
    return *format == AS_EPOCH_S ? from_epoch(&number, 7, moment) : from_epoch(&number, 4, moment);
}

/* Tries each format in order, and then the spellings that need none. A JSON number has none of those.
 *
 * Python's patterns know more blanks and digits than these readers, so M_NO_MATCH is wrong for a text that has them.
 * That does no harm: no later reader takes such a text either, so it ends as M_UNSURE.
 */
static inline Match match_moment(Text formats, Text p, Text end, int is_time, int is_number, Moment *moment) {
    int out_of_range = 0;
    for (Text format = formats; *format; format += 1 + *format) {
        Match match = match_under(format + 1, p, end, is_time, moment);
        if (match != M_NO_MATCH && match != M_OUT_OF_RANGE) return match;
        out_of_range |= match == M_OUT_OF_RANGE;
        *moment = (Moment){0, 0, 0, 0};
    }
    if (out_of_range) return M_OUT_OF_RANGE;
    if (is_number) return M_UNSURE;
    return !is_time ? match_plain(p, end, moment) : read_clock(p, moment) == end ? M_READ : M_UNSURE;
}

static inline int put_no_date(Column *column, size_t row, int state) {
    if (!(column->flags & MAY_BE_NULL)) return 0;
    memset(column->slots + row * column->width, 0, column->width);
    column->states[row] = (uint8_t)(state & ~IS_VALUE);
    return 1;
}

/* Converts a copy of a value's text, so that no reader can run into what followed it. Returns 0 if it is unsure. */
static int put_date_text(uint8_t *text, size_t size, int is_number, Column *column, size_t row) {
    int settings = *column->characters;
    uint8_t state = IS_VALUE, *last = text + size;
    memset(last, 0, 16);
    Text p = skip_blanks(text), end = last, item = column->characters + 1;
    while (end > p && end[-1] == ' ') end--;
    int trims = settings & TRIMS;
    if (trims && (size_t)(end - p) != size) state |= WAS_TRIMMED;
    for (; *item; item += 1 + *item)
        if (is_marker(trims ? p : text, trims ? end : last, item + 1, *item, column->kind))
            return put_no_date(column, row, state | WAS_MARKER);
    if (p == end) return put_no_date(column, row, state);
    memset(text + (end - text), 0, 16);

    Moment moment = {0, 0, 0, 0};
    Match match = match_moment(item + 1, p, end, column->kind == K_TIME, is_number, &moment);
    if (match == M_READ) match = put_moment(&moment, column, row, &state);
    if (match == M_READ) return column->states[row] = state, 1;
    if (match == M_OUT_OF_RANGE && settings & NULL_IF_OUT_OF_RANGE)
        return put_no_date(column, row, state | WAS_OUT_OF_RANGE);
    return match == M_NO_DATE && put_no_date(column, row, state);
}

static inline Text read_date_between(Text p, Text end, int is_number, Column *column, size_t row) {
    uint8_t text[DATE_ROOM];
    size_t size = (size_t)(end - p);
    if (size > LONGEST_DATE) return NULL;
    for (size_t i = 0; i < size; i += 16) memcpy(text + i, p + i, 16);
    return put_date_text(text, size, is_number, column, row) ? end : NULL;
}

static Text read_date_value(Text p, Column *column, size_t row) {
    if (*p != '"') {
        Text end = skip_number(p);
        return end ? read_date_between(p, end, 1, column, row) : NULL;
    }
    uint8_t text[DATE_ROOM];
    size_t size = 0;
    for (p++; size <= LONGEST_DATE;) {
        unsigned wide = 0; /* bytes that are not valid UTF-8 can match nothing, so they need no check */
        size_t plain = plain_bytes(p, &wide);
        int32_t point;
        memcpy(text + size, p, 16);
        p += plain;
        size += plain;
        if (*p == '"') return size <= LONGEST_DATE && put_date_text(text, size, 0, column, row) ? p + 1 : NULL;
        if (plain == 16) continue;
        if (*p != '\\' || !(p = read_escape(p, &point))) return NULL;
        size += write_utf8(text + size, point);
    }
    return NULL;
}

/* Reads a JSON string, from its opening quote, or a JSON number. */
static NOT_INLINED Text read_temporal(Text p, Column *column, size_t row) {
    Text end = *p == '"' ? read_iso(p + 1, column, row) : NULL;
    return end && *end == '"' ? end + 1 : read_date_value(p, column, row);
}
