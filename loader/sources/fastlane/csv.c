/* Rewrites rows of CSV as JSON records, byte for byte as sources/csv/decode.py does. The input must be valid UTF-8.
 *
 * It never refuses a row. It asks Python about a doubtful number, and reports where each run of doubtful rows is.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "csv_split.h"
#include "csv_numbers.h"

enum { NUMERIC = 1, NUMBER_MAY_BE_NULL = 2, EMPTY_IS_NULL = 4, NEVER_TEXT = 8, NUL_IS_VALUE = 16, REPEATED = 32 };

enum { SHORT = 32 }; /* Copying this many bytes is quicker than copying a varying number of fewer. */

/* What is known of the cells under one name of the header. */
typedef struct {
    Span key; /* as JSON, with its colon */
    uint8_t short_key[SHORT];
    int flags, marks;
} Field;

typedef struct {
    Dialect dialect;
    Field *fields;
    Py_ssize_t needed; /* the fewest cells that a row may have */
    PyObject *number_of;
    uint8_t *json;
    size_t used, room;
} Rewriter;

static inline int reserve(Rewriter *rewriter, size_t size) {
    if (size <= rewriter->room - rewriter->used) return 1;
    size_t room = rewriter->used + rewriter->used / 2 + size;
    uint8_t *larger = realloc(rewriter->json, room);
    if (!larger) return PyErr_NoMemory(), 0;
    rewriter->json = larger;
    rewriter->room = room;
    return 1;
}

static inline uint8_t *append(uint8_t *to, Text from, size_t size, Text readable_end) {
    if (size <= SHORT && readable_end - from >= SHORT) memcpy(to, from, SHORT);
    else memcpy(to, from, size);
    return to + size;
}

static uint8_t *write_escaped(const Cell *cell, uint8_t *to) {
    for (Text p = cell->text, end = p + cell->size; p < end; p++) {
        if (*p >= ' ') {
            if (*p == '"' || *p == '\\') *to++ = '\\';
            *to++ = *p;
            p += *p == '"' && cell->quoted;
        } else if (*p >= '\b' && *p <= '\r' && *p != '\v') {
            *to++ = '\\';
            *to++ = (uint8_t)"btn-fr"[*p - '\b'];
        } else {
            memcpy(to, *p < 16 ? "\\u000" : "\\u001", 5);
            to[5] = (uint8_t)"0123456789abcdef"[*p & 15];
            to += 6;
        }
    }
    return to;
}

/* Python notes each column's marks, so it is also asked about the first number that shows one. */
static inline uint8_t *write_numeric(Rewriter *rewriter, size_t number, const Cell *cell, uint8_t *to) {
    Field *field = &rewriter->fields[number];
    int mark = 0;
    uint8_t *end = write_number(&rewriter->dialect, cell->text, cell->text + cell->size, to, &mark);
    if (end && field->flags & NUMBER_MAY_BE_NULL &&
        (mark || (size_t)(end - to) != cell->size || memcmp(to, cell->text, cell->size)))
        end = NULL;
    if (end && !(mark & ~field->marks)) return end;
    if (cell->escapes) return NULL;
    if (end) field->marks |= mark;
    PyObject *answer =
        PyObject_CallFunction(rewriter->number_of, "ns#", (Py_ssize_t)number, cell->text, (Py_ssize_t)cell->size);
    Py_ssize_t size = 0;
    const char *text = answer && answer != Py_None ? PyUnicode_AsUTF8AndSize(answer, &size) : NULL;
    end = text && (size_t)size <= cell->size ? (uint8_t *)memcpy(to, text, (size_t)size) + size : NULL;
    Py_XDECREF(answer);
    return end;
}

static inline int is_null_marker(const Dialect *dialect, const Field *field, const Cell *cell) {
    Text p = cell->text, end = p + cell->size;
    if (end - p == dialect->null.size && starts_with(p, end, dialect->null))
        return !cell->quoted || dialect->flags & ALL_QUOTED || field->flags & NEVER_TEXT;
    if (!(dialect->flags & (PADDED | SPACED))) return 0;
    strip_blanks(&p, &end);
    return end - p == dialect->null.size && starts_with(p, end, dialect->null);
}

/* Whether the row surely has more than white space. Beyond ASCII, all of that starts with one of a few pairs of bytes. */
static inline int has_content(const Cell *cells, size_t count) {
    for (const Cell *cell = cells; cell < cells + count; cell++)
        for (Text p = cell->text, end = p + cell->size; p < end; p++) {
            if (*p <= ' ' || (*p >= 0x80 && *p <= 0xC2)) continue;
            if (*p < 0xE1 || *p > 0xE3 || (p + 1 < end && p[1] > 0x81 && p[1] != 0x9A)) return 1;
        }
    return 0;
}

static inline int is_empty(const Row *row, size_t width) {
    for (size_t i = 0; i < row->count; i++)
        if (i == width || row->cells[i].size || row->cells[i].quoted) return 0;
    return 1;
}

/* Appends the row's record and a comma. Returns 0 if it is unsure, or if a Python exception is set. */
static int write_record(Rewriter *rewriter, const Row *row, size_t count) {
    const Dialect *dialect = &rewriter->dialect;
    uint8_t before = '{';
    for (size_t i = 0; i < count; i++) {
        const Field *field = &rewriter->fields[i];
        Cell cell = row->cells[i];
        if (!cell.size && !cell.quoted) continue;
        if (field->flags & REPEATED) return 0;
        if (cell.size == 1 && !*cell.text) { /* bcp's empty text */
            if (field->flags & NUL_IS_VALUE) return 0;
            cell.size = 0;
        }
        if (cell.size ? dialect->null.size && is_null_marker(dialect, field, &cell) : field->flags & EMPTY_IS_NULL)
            continue;
        if (!reserve(rewriter, (size_t)field->key.size + cell.size + 5 * cell.escapes + 3 + SHORT)) return 0;
        uint8_t *to = rewriter->json + rewriter->used;
        *to++ = before;
        before = ',';
        to = append(to, field->key.text, (size_t)field->key.size, field->key.text + SHORT);
        *to++ = '"';
        if (field->flags & NUMERIC && cell.size) to = write_numeric(rewriter, i, &cell, to);
        else if (cell.escapes) to = write_escaped(&cell, to);
        else to = append(to, cell.text, cell.size, dialect->end);
        if (!to) return 0;
        *to++ = '"';
        rewriter->used = (size_t)(to - rewriter->json);
    }
    if (!reserve(rewriter, 3)) return 0;
    if (before == '{') rewriter->json[rewriter->used++] = '{';
    rewriter->json[rewriter->used++] = '}';
    rewriter->json[rewriter->used++] = ',';
    return 1;
}

/* Returns the number of records that the row gave, which is 0 for a blank one, or -1 if it is unsure. */
static int rewrite_row(Rewriter *rewriter, const Row *row) {
    size_t width = (size_t)rewriter->dialect.width, count = row->count < width ? row->count : width;
    if (row->doubtful) return -1;
    int is_kept = rewriter->dialect.flags & KEEPS_BLANK && row->count == width;
    if (!is_kept && !has_content(row->cells, count)) return is_empty(row, width) ? 0 : -1;
    if (count < (size_t)rewriter->needed) return -1;
    if (row->count == 1 && *row->cells[0].text == '(') return -1; /* perhaps sqlcmd's count of rows */
    size_t used = rewriter->used;
    if (write_record(rewriter, row, count)) return 1;
    rewriter->used = used;
    return -1;
}

/* Stops at a row that does not end, or once there are `most` bytes of JSON or `most_doubtful` bytes of doubtful rows. */
static PyObject *rewrite_rows(Rewriter *rewriter, Row *row, Text start, size_t most, Py_ssize_t most_doubtful) {
    PyObject *doubtful = PyList_New(0);
    Py_ssize_t records = 0;
    Text p = start, run = NULL; /* where the present run of doubtful rows starts */
    while (doubtful) {
        size_t used = rewriter->used;
        Text next = used < most && most_doubtful > 0 ? split_row(&rewriter->dialect, p, row) : NULL;
        int made = next ? rewrite_row(rewriter, row) : 0;
        if (made < 0) {
            if (PyErr_Occurred()) break;
            if (!run) run = p;
            most_doubtful -= next - p;
        } else if (run) {
            PyObject *place = Py_BuildValue("nnnn", records, (Py_ssize_t)used, (Py_ssize_t)(run - start),
                                            (Py_ssize_t)(p - start));
            int failed = !place || PyList_Append(doubtful, place);
            Py_XDECREF(place);
            if (failed) break;
            run = NULL;
        }
        if (!next)
            return Py_BuildValue("y#nnN", rewriter->json, (Py_ssize_t)used, records, (Py_ssize_t)(p - start), doubtful);
        records += made > 0;
        p = next;
    }
    Py_XDECREF(doubtful);
    return NULL;
}

static int read_fields(Rewriter *rewriter, PyObject *specs) {
    for (Py_ssize_t i = 0; i < rewriter->dialect.width; i++) {
        Field *field = &rewriter->fields[i];
        PyObject *spec = PyTuple_GetItem(specs, i);
        if (!spec || !PyArg_ParseTuple(spec, "y#i", &field->key.text, &field->key.size, &field->flags)) return 0;
        if (field->key.size <= SHORT) field->key.text = memcpy(field->short_key, field->key.text, (size_t)field->key.size);
        if (field->key.size > (Py_ssize_t)strlen("\"\":")) rewriter->needed = i + 1; /* it has a name */
    }
    return 1;
}

PyObject *csv_to_json(PyObject *module, PyObject *arguments) {
    Py_buffer data;
    PyObject *dialect, *fields, *result = NULL;
    Py_ssize_t most, most_doubtful;
    Rewriter rewriter = {.json = NULL};
    Row row = {NULL, 0, 0};
    (void)module;
    if (!PyArg_ParseTuple(arguments, "y*O!O!Onn", &data, &PyTuple_Type, &dialect, &PyTuple_Type, &fields,
                          &rewriter.number_of, &most, &most_doubtful))
        return NULL;
    if (read_dialect(&rewriter.dialect, dialect, &data)) {
        rewriter.fields = calloc((size_t)rewriter.dialect.width + 1, sizeof(Field));
        row.cells = calloc((size_t)rewriter.dialect.width + 1, sizeof(Cell));
        if (!rewriter.fields || !row.cells) PyErr_NoMemory();
        else if (read_fields(&rewriter, fields) && reserve(&rewriter, (size_t)most + 1024))
            result = rewrite_rows(&rewriter, &row, data.buf, (size_t)most, most_doubtful);
    }
    free(rewriter.json);
    free(rewriter.fields);
    free(row.cells);
    PyBuffer_Release(&data);
    return result;
}

PyObject *csv_cut(PyObject *module, PyObject *arguments) {
    Py_buffer data;
    PyObject *spec, *result = NULL;
    Py_ssize_t most;
    Dialect dialect;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "y*O!n", &data, &PyTuple_Type, &spec, &most)) return NULL;
    if (read_dialect(&dialect, spec, &data)) {
        Row row = {NULL, 0, 0};
        Text start = data.buf, cut = start, next;
        while ((next = split_row(&dialect, cut, &row)) && next - start <= most) cut = next;
        result = PyLong_FromSsize_t(cut - start);
    }
    PyBuffer_Release(&data);
    return result;
}
