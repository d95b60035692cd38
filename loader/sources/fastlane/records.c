/* Turns comma-separated JSON objects into Arrow buffers.
 *
 * It never refuses anything. A valid value that it cannot convert is odd: Python gets its text, and applies the column's
 * rule. If it is unsure of a whole record, it reports where that record is, and the Python lane decodes it.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <float.h>

#include "column.h"
#include "table.h"

#include "binary.h"
#include "numbers.h"
#include "spellings.h"
#include "unicode.h"

#include "text.h"
#include "temporal.h"
#include "keys.h"
#include "nested.h"
#include "scan.h"

enum { SAMPLE_ROWS = 64 };

typedef struct {
    Table table;
    uint8_t *input;
    Text end;
    size_t records;
    Key first;
    Keys keys;
} Parser;

/* Finds the end of a record without validating it. */
static Text skip_record(Text p, Text end) {
    int in_string = 0;
    for (size_t depth = 0; p < end; p++) {
        if (*p == '"') in_string = !in_string;
        else if (in_string) p += *p == '\\';
        else if (*p == '{' || *p == '[') depth++;
        else if ((*p == '}' || *p == ']') && !--depth) return p + 1;
    }
    return NULL;
}

static inline Text read_value(Text p, Column *column, size_t row) {
    int quoted = *p == '"', is_text = column->kind >= K_NVARCHAR;
    if (!memcmp(p, "null", 4) || (quoted && p[1] == '"' && !is_text && column->kind != K_OTHER)) {
        put_null(column, row);
        return column->flags & MAY_BE_NULL ? p + (quoted ? 2 : 4) : NULL;
    }
    column->states[row] = IS_VALUE;
    if (column->kind >= K_VARBINARY) return read_binary(p, column);
    if (is_text) return column->flags & IS_IGNORED ? skip_value(p, 1) : read_text(p, column, row);
    p += quoted;
    switch (column->kind) {
    case K_BIT: p = read_bit(p, column, row); break;
    case K_INTEGER: p = read_integer(p, column, row); break;
    case K_DECIMAL: p = read_decimal(p, column, row); break;
    case K_FLOAT: p = read_float(p, column, row); break;
    case K_UUID: p = quoted ? read_uuid(p, column, row) : NULL; break;
    case K_OTHER: return NULL;
    default: return read_temporal(p - quoted, column, row);
    }
    return !p || !quoted ? p : *p == '"' ? p + 1 : NULL;
}

/* Whether a number has come out as one in null_if would. Only its text can tell if it is that number. */
static inline int may_be_marker(const Column *column, size_t row) {
    if (!(column->flags & HAS_MARKERS) || !(column->states[row] & IS_VALUE)) return 0;
    size_t width = (size_t)column->width;
    for (size_t i = 0; i < *column->characters; i++)
        if (!memcmp(column->slots + row * width, column->characters + 1 + i * width, width)) return 1;
    return 0;
}

/* Takes a value that `read_value` could not. */
static Text read_odd(Table *table, Text p, Column *column) {
    Text end = skip_value(p, 1);
    int quoted = *p == '"';
    if (!end || *p == 'n') return NULL; /* a null that is not allowed */
    if (read_unusual(p + quoted, end - quoted, column, table->rows) && !may_be_marker(column, table->rows)) return end;
    return put_odd(table, column, p, (size_t)(end - p)) ? end : NULL;
}

static Text read_record(Parser *parser, Text p) {
    Table *table = &parser->table;
    size_t row = table->rows, number = parser->records + 1, found = 0;
    Key *previous = &parser->first;
    p = skip_space(p + 1);
    while (*p != '}' || previous != &parser->first) {
        Key *key = previous->next;
        if (!key || key->size > (size_t)(parser->end - p) || !same(key->text, p, key->size))
            if (!(key = previous->next = find_key(&parser->keys, p, table->column_count))) return NULL;
        previous = key;
        p = skip_space(p + key->size);
        if (*p != ':' || key->column < IGNORED) return NULL;
        Text value = skip_space(p + 1);
        if (key->column == IGNORED) {
            p = skip_value(value, 1);
        } else {
            Column *column = &table->columns[key->column];
            if (column->last_record == number) return NULL;
            column->last_record = number;
            found++;
            p = read_value(value, column, row);
            if (!p || (*p != ',' && *(p = skip_space(p)) != ',' && *p != '}') || may_be_marker(column, row))
                p = read_odd(table, value, column);
        }
        if (!p) return NULL;
        if (*(p = skip_space(p)) == '}') break;
        if (*p != ',') return NULL;
        p = skip_space(p + 1);
    }
    for (size_t i = 0; found < table->column_count && i < table->column_count; i++) {
        Column *column = &table->columns[i];
        if (column->last_record == number) continue;
        if (!(column->flags & (MAY_BE_NULL | MAY_BE_ABSENT))) return NULL;
        put_null(column, row);
    }
    return p + 1;
}

/* Returns where the next call should start. Returns NULL if the JSON is malformed or a Python exception is set. */
static Text read_records(Parser *parser, PyObject *unsure) {
    for (Text p = skip_space(parser->input); *p == '{'; parser->records++) {
        if (parser->records == parser->table.most_rows) return p;
        Text end = read_record(parser, p);
        if (end) {
            keep_row(&parser->table);
            if (parser->table.rows == SAMPLE_ROWS)
                reserve_text(&parser->table, (size_t)(end - parser->input), (size_t)(parser->end - parser->input));
        } else {
            drop_row(&parser->table);
            if (PyErr_Occurred() || !(end = skip_record(p, parser->end))) return NULL;
            PyObject *place = Py_BuildValue("nnn", (Py_ssize_t)parser->records, (Py_ssize_t)(p - parser->input),
                                            (Py_ssize_t)(end - parser->input));
            int failed = !place || PyList_Append(unsure, place);
            Py_XDECREF(place);
            if (failed) return NULL;
        }
        if ((p = skip_space(end)) == parser->end) return p;
        if (*p != ',') return NULL;
        p = skip_space(p + 1);
    }
    return NULL;
}

static PyObject *run(Parser *parser, const Py_buffer *data) {
    size_t size = (size_t)data->len;
    if (size >= INT32_MAX / 2) Py_RETURN_NONE; /* offsets have 32 bits */
    if (!(parser->input = malloc(size + PADDING))) return PyErr_NoMemory();
    parser->end = (uint8_t *)memcpy(parser->input, data->buf, size) + size;
    memset(parser->input + size, 0, PADDING);
    PyObject *unsure = PyList_New(0);
    Text end = unsure ? read_records(parser, unsure) : NULL;
    Py_ssize_t read = end ? end - parser->input : 0;
    free(parser->input); /* before the output is copied, which can then reuse the memory */
    if (end) return Py_BuildValue("nnNN", (Py_ssize_t)parser->table.rows, read, table_buffers(&parser->table), unsure);
    Py_XDECREF(unsure);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *parse(PyObject *module, PyObject *arguments) {
    Py_buffer data;
    PyObject *specs, *column_of;
    Py_ssize_t most;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "y*O!On", &data, &PyTuple_Type, &specs, &column_of, &most)) return NULL;
    Parser *parser = malloc(sizeof(Parser)); /* most of it is never touched */
    if (!parser) return PyBuffer_Release(&data), PyErr_NoMemory();
    parser->records = 0;
    parser->first.next = NULL;
    parser->keys.column_of = column_of;
    forget_keys(&parser->keys);
    PyObject *result = open_table(&parser->table, specs, (size_t)most) ? run(parser, &data) : NULL;
    free_table(&parser->table);
    free(parser);
    PyBuffer_Release(&data);
    return result;
}

PyObject *csv_to_json(PyObject *, PyObject *), *csv_cut(PyObject *, PyObject *); /* in csv.c */

static PyMethodDef methods[] = {{"parse", parse, METH_VARARGS, "See _native.pyi."},
                                {"outline", outline, METH_VARARGS, "See _native.pyi."},
                                {"join_lines", join_lines, METH_O, "See _native.pyi."},
                                {"csv_to_json", csv_to_json, METH_VARARGS, "See _native.pyi."},
                                {"csv_cut", csv_cut, METH_VARARGS, "See _native.pyi."},
                                {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
    prepare_digits();
    return PyModule_Create(&definition);
}
