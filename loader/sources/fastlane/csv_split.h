/* Finds the rows and cells of CSV, as sources/csv/decode.py does. The input has no padding, so every read is bounded. */

typedef const uint8_t *Text;

/* WORDY_END is for a line end that is more than a line break. The others are named in sources/csv/header.py. */
enum { QUOTES = 1, SPACED = 2, COUNTS_CELLS = 4, KEEPS_BLANK = 8, ALL_QUOTED = 16, PADDED = 32, SEMICOLONS = 64,
       WORDY_END = 128 };
enum { MAY_END = 1, NEEDS_ESCAPE = 2, MOST_LINE_ENDS = 3 };

typedef struct {
    Text text;
    Py_ssize_t size;
} Span;

typedef struct {
    Span delimiter, line_ends[MOST_LINE_ENDS], null; /* the longest line end is first, and unused ones are empty */
    int flags, decimal;                              /* `decimal` is the mark, or 0 if it is not known */
    Py_ssize_t width;                                /* the number of names */
    Text end;
    uint8_t stops[256]; /* what each byte may mean */
} Dialect;

typedef struct {
    Text text; /* without its quotes, but those inside are still doubled */
    size_t size, escapes;
    int quoted;
} Cell;

typedef struct {
    Cell *cells; /* room for the dialect's width, or NULL if the cells are not wanted */
    size_t count;
    int doubtful;
} Row;

static int read_dialect(Dialect *dialect, PyObject *spec, const Py_buffer *data) {
    Span *ends = dialect->line_ends;
    if (!PyArg_ParseTuple(spec, "y#(y#y#y#)y#iin", &dialect->delimiter.text, &dialect->delimiter.size, &ends[0].text,
                          &ends[0].size, &ends[1].text, &ends[1].size, &ends[2].text, &ends[2].size,
                          &dialect->null.text, &dialect->null.size, &dialect->flags, &dialect->decimal, &dialect->width))
        return 0;
    dialect->end = (Text)data->buf + data->len;
    for (int c = 0; c < 256; c++) dialect->stops[c] = c < ' ' || c == '"' || c == '\\' ? NEEDS_ESCAPE : 0;
    dialect->stops[dialect->delimiter.text[0]] |= MAY_END;
    for (int i = 0; i < MOST_LINE_ENDS && ends[i].size; i++) dialect->stops[ends[i].text[0]] |= MAY_END;
    return 1;
}

static inline int starts_with(Text p, Text end, Span span) {
    if (end - p < span.size) return 0;
    for (Py_ssize_t i = 0; i < span.size; i++)
        if (p[i] != span.text[i]) return 0;
    return 1;
}

/* These two return the size of the terminator at `p`, or 0 if there is none. */
static inline Py_ssize_t line_end_at(const Dialect *dialect, Text p) {
    for (int i = 0; i < MOST_LINE_ENDS; i++)
        if (starts_with(p, dialect->end, dialect->line_ends[i])) return dialect->line_ends[i].size;
    return 0;
}

/* Where a delimiter and a line end overlap, the line end counts. */
static inline Py_ssize_t delimiter_at(const Dialect *dialect, Text p) {
    if (dialect->delimiter.size == 1 && !(dialect->flags & WORDY_END)) return *p == *dialect->delimiter.text;
    if (!starts_with(p, dialect->end, dialect->delimiter)) return 0;
    for (Py_ssize_t i = 0; dialect->flags & WORDY_END && i < dialect->delimiter.size; i++)
        if (line_end_at(dialect, p + i)) return 0;
    return dialect->delimiter.size;
}

/* Returns the first byte that has one of these meanings, or the end of the input. */
static inline Text next_stop(const Dialect *dialect, Text p, int meanings) {
    const uint8_t *stops = dialect->stops;
    for (; dialect->end - p >= 4; p += 4) {
        if (stops[p[0]] & meanings) return p;
        if (stops[p[1]] & meanings) return p + 1;
        if (stops[p[2]] & meanings) return p + 2;
        if (stops[p[3]] & meanings) return p + 3;
    }
    while (p < dialect->end && !(stops[*p] & meanings)) p++;
    return p;
}

static inline int needs_escape(const Dialect *dialect, uint8_t c) { return !!(dialect->stops[c] & NEEDS_ESCAPE); }

/* Takes the byte after an opening quote. Returns the closing quote, or NULL if there is none. */
static inline Text closing_quote(const Dialect *dialect, Text p, Cell *cell, Row *row) {
    int wordy = dialect->flags & WORDY_END;
    for (; (p = next_stop(dialect, p, NEEDS_ESCAPE | (wordy ? MAY_END : 0))) < dialect->end; p++) {
        if (*p == '"' && (p + 1 == dialect->end || p[1] != '"')) return p;
        if (wordy && line_end_at(dialect, p)) row->doubtful = 1;
        cell->escapes += needs_escape(dialect, *p);
        p += *p == '"';
    }
    return NULL;
}

/* Returns where the next row starts, or NULL if this one does not end within the input. */
static Text split_row(const Dialect *dialect, Text p, Row *row) {
    size_t width = (size_t)dialect->width;
    row->count = 0;
    row->doubtful = 0;
    for (;;) {
        Cell cell = {p, 0, 0, 0};
        Text closed = NULL;
        if (dialect->flags & SPACED) {
            while (p < dialect->end && *p == ' ') p++;
            if (row->count) cell.text = p;
        }
        if (dialect->flags & QUOTES && p < dialect->end && *p == '"') {
            cell.text = p + 1;
            cell.quoted = 1;
            if (!(closed = closing_quote(dialect, p + 1, &cell, row))) return NULL;
            p = closed + 1;
        }
        int may_end_row = !(dialect->flags & COUNTS_CELLS) || !row->count || row->count + 1 >= width;
        Py_ssize_t delimiter, line_end = 0;
        for (;; cell.escapes += needs_escape(dialect, *p++)) {
            if ((p = next_stop(dialect, p, MAY_END | NEEDS_ESCAPE)) == dialect->end) return NULL;
            if ((delimiter = delimiter_at(dialect, p)) || (may_end_row && (line_end = line_end_at(dialect, p)))) break;
        }
        cell.size = (size_t)((closed ? closed : p) - cell.text);
        if ((closed && p != closed + 1) || (row->count >= width && cell.size)) row->doubtful = 1;
        if (row->cells && row->count < width) row->cells[row->count] = cell;
        row->count++;
        if (line_end) return p + line_end;
        p += delimiter;
    }
}
