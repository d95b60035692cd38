/* Runs the steps that date_program.py makes of a date_format. The rules are in coercion/date_format.py.
 *
 * A step takes as much text as it can, and never gives any back. Formats that would need it to are not compiled.
 */

/* These two enums must match date_program.py. A step is four bytes: its code, and three arguments. */
enum { S_END, S_LITERAL, S_DIGITS, S_BLANKS, S_PADDING, S_SHORT_RUN, S_FRACTION, S_CENTURY, S_MONTH, S_WEEKDAY, S_HALF,
       S_OFFSET, S_ZONE, S_WHOLE_FLOAT, S_PAIR };
enum { F_YEAR, F_MONTH, F_DAY, F_YEAR_DAY, F_HOUR, F_MINUTE, F_SECOND, FIELDS };

/* Returns the end of a whole number's digits if it is written as a float, as _WHOLE_FLOAT has it, or else `end`. */
static inline Text whole_float_end(Text start, Text end) {
    if (end[-1] != '0') return end;
    Text point = end - 1, p = start;
    while (point > start && *point == '0') point--;
    if (*point != '.') return end;
    while (is_digit(*p)) p++;
    return p == point && p - start >= (end - point == 2 ? 1 : 5) ? point : end;
}

static Match match_format(Text step, Text p, Text end, Moment *moment) {
    int fields[FIELDS] = {1, 1, 1, -1, 0, 0, 0}, weekday = 0, half = -1, has_offset = 0;
    int missing = 0; /* the leading zeros that the next fields lack */
    Match miss = M_NO_MATCH;
    for (; *step != S_END; step += 4) {
        Text start = p;
        switch (*step) {
        case S_LITERAL: /* beyond ASCII, the letter may be there in its other case */
            if ((*p++ | step[2]) != step[1]) return *start & step[1] & 0x80 ? M_UNSURE : miss;
            break;
        case S_PAIR: {
            int first = p[0] - '0', is_pair = is_digit(p[1]); /* a product, since a branch would often be mispredicted */
            if (!is_digit(*p) || step[2] > 1 + is_pair) return miss;
            fields[step[1]] = first + is_pair * (first * 9 + p[1] - '0');
            p += 1 + is_pair;
            if (step[3] && *p++ != step[3]) return miss;
            break;
        }
        case S_DIGITS: {
            int cut = missing < step[3] ? missing : step[3];
            missing -= cut;
            p = read_digits(p, step[2] - cut, step[3] - cut, &fields[step[1]]);
            break;
        }
        case S_BLANKS: p = *p == ' ' ? skip_blanks(p) : NULL; break;
        case S_PADDING:
            if (*p == ' ') p++, missing = step[1];
            break;
        case S_SHORT_RUN: {
            int value;
            Text last = read_digits(p, step[1], step[2], &value);
            if (!last) return miss;
            missing = step[2] - (int)(last - p);
            break;
        }
        case S_FRACTION:
            if ((p = read_fraction(p, 7, moment)) && p - start > 9) return miss;
            break;
        case S_CENTURY: fields[F_YEAR] += (step[1] + (fields[F_YEAR] < step[2])) * 100; break;
        case S_MONTH: p = read_month(p, &fields[F_MONTH]); break;
        case S_WEEKDAY: p = read_weekday(p, &weekday); break;
        case S_HALF:
            half = (*p | 0x20) == 'p';
            p = is_half(*p) && (p[1] | 0x20) == 'm' ? p + 2 : NULL;
            break;
        case S_OFFSET:
            has_offset = 1;
            if (*p != '+' && *p != '-') p = (*p | 0x20) == 'z' ? p + 1 : NULL;
            else if (!(p = read_offset(p, moment)) || is_digit(*p) || *p == ':' || *p == '.') return M_UNSURE;
            break;
        case S_ZONE: /* Python also takes the names of the machine's own zone, which can be anything */
            miss = M_UNSURE;
            p = read_zone_name(p, &moment->unknown_zone);
            break;
        case S_WHOLE_FLOAT: end = whole_float_end(p, end); break;
        default: return M_UNSURE;
        }
        if (!p) return miss;
    }
    if (p != end) return miss;
    int hour = half < 0 ? fields[F_HOUR] : hour_of_day(fields[F_HOUR], half), has_year_day = fields[F_YEAR_DAY] >= 0;
    int days = has_year_day ? year_day_number(fields[F_YEAR], fields[F_YEAR_DAY])
                            : day_number(fields[F_YEAR], fields[F_MONTH], fields[F_DAY]);
    if (!add_day(moment, days)) return has_year_day ? M_UNSURE : miss;
    if (!add_clock(moment, hour, fields[F_MINUTE], fields[F_SECOND])) return miss;
    if (has_offset) moment->unknown_zone = 0;
    return falls_on(days, weekday) ? M_READ : M_UNSURE;
}
