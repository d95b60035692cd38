/* Writes a batch's rows in a server's own format, in one pass. See __init__.py. */

#include <Python.h>
#include <stddef.h>

#include "field.h"
#include "text.h"

#include "postgres.h"
#include "sqlserver.h"

#define BUFFERS 4 /* of each field: validity, slots, data and table */

typedef uint8_t *Format(uint8_t *out, const Field *fields, size_t count, size_t rows);

/* The bytes that a form reads from each slot, and the most that either format writes for it, count included. */
static const struct { int width, most; } SIZES[] = {
    [F_BIT] = {0, 5}, [F_NUMBER] = {0, 12}, [F_DECIMAL] = {16, 34}, [F_MONEY] = {16, 9}, [F_GUID] = {16, 20},
    [F_DATE] = {4, 8}, [F_TIME] = {8, 12}, [F_DATETIME2] = {8, 12}, [F_DATETIMEOFFSET] = {8, 12},
    [F_SMALLDATETIME] = {8, 5}, [F_DATETIME] = {8, 9}, [F_BYTES] = {4, 8}, [F_UTF16] = {4, 8}, [F_CODE_PAGE] = {4, 8},
};

/* Returns how many bytes of text the rows have, or -1 if their offsets do not lie in order within the data. */
static int64_t text_bytes(const Field *field, size_t rows) {
    int32_t start = int32_at(field->slots, field->first), end = int32_at(field->slots, field->first + rows);
    int disordered = start < 0 || end > field->data_end - field->data;
    for (size_t slot = field->first; slot < field->first + rows; slot++)
        disordered |= int32_at(field->slots, slot) > int32_at(field->slots, slot + 1);
    return disordered ? -1 : end - start;
}

/* Returns the most bytes that the field can take, or -1 if writing it would read outside its buffers. */
static int64_t room_for(const Field *field, const Py_buffer *views, size_t rows) {
    uint64_t slots = field->first + rows, bits = (slots + 7) / 8;
    int form = field->form, width = field->width;
    if (form < 0 || form > F_CODE_PAGE || field->scale < 0 || field->scale > 38) return -1;
    if (field->prefix != 1 && (form < F_BYTES || (field->prefix != 2 && field->prefix != 8))) return -1;
    if (form == F_NUMBER ? width < 1 || width > 8 : width != SIZES[form].width) return -1;
    if (field->validity && (uint64_t)views[0].len < bits) return -1;
    if ((uint64_t)views[1].len < (form == F_BIT ? bits : (slots + (form >= F_BYTES)) * (uint64_t)width)) return -1;
    if (form == F_DATETIMEOFFSET && (uint64_t)views[2].len < 2 * slots) return -1;
    if (form == F_CODE_PAGE && views[3].len != 2 * 0x10000) return -1;
    int64_t text = form >= F_BYTES ? text_bytes(field, rows) : 0;
    return text < 0 ? -1 : (int64_t)rows * SIZES[form].most + text * (form == F_UTF16 ? 2 : 1);
}

static int describe(Field *field, Py_buffer *views, PyObject *spec) {
    unsigned int first;
    if (!PyArg_ParseTuple(spec, "iiiiiIy*y*y*y*", &field->form, &field->width, &field->prefix, &field->precision,
                          &field->scale, &first, &views[0], &views[1], &views[2], &views[3]))
        return 0;
    field->first = first;
    field->validity = views[0].len ? views[0].buf : NULL;
    field->slots = views[1].buf;
    field->data = views[2].len ? views[2].buf : (const void *)"";
    field->data_end = field->data + views[2].len;
    field->table = views[3].buf;
    return 1;
}

static PyObject *written(Format *format, const Field *fields, const Py_buffer *views, size_t count, size_t rows) {
    int64_t room = SLACK + (int64_t)sizeof COPY_HEADER + 2 * ((int64_t)rows + 1); /* COPY counts each row's fields. */
    for (size_t i = 0; i < count; i++) {
        int64_t more = room_for(&fields[i], views + BUFFERS * i, rows);
        if (more < 0) return Py_NewRef(Py_None);
        room += more;
    }
    if (room > PY_SSIZE_T_MAX) return PyErr_NoMemory();
    PyObject *result = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)room);
    if (!result) return NULL;
    uint8_t *start = (uint8_t *)PyByteArray_AsString(result), *end = format(start, fields, count, rows);
    if (end && !PyByteArray_Resize(result, end - start)) return result;
    Py_DECREF(result);
    return end ? NULL : Py_NewRef(Py_None);
}

static PyObject *encode(Format *format, PyObject *arguments) {
    PyObject *specs, *result = NULL;
    unsigned int rows;
    if (!PyArg_ParseTuple(arguments, "O!I", &PyTuple_Type, &specs, &rows)) return NULL;
    size_t count = (size_t)PyTuple_Size(specs), held = 0;
    Field *fields = PyMem_Calloc(count, sizeof(Field));
    Py_buffer *views = PyMem_Calloc(BUFFERS * count, sizeof(Py_buffer));
    if (fields && views) {
        while (held < count && describe(&fields[held], views + BUFFERS * held, PyTuple_GetItem(specs, (Py_ssize_t)held)))
            held++;
        if (held == count) result = written(format, fields, views, count, rows);
    } else {
        PyErr_NoMemory();
    }
    for (size_t i = 0; i < BUFFERS * held; i++) PyBuffer_Release(&views[i]);
    PyMem_Free(views);
    PyMem_Free(fields);
    return result;
}

static PyObject *sqlserver(PyObject *module, PyObject *arguments) {
    (void)module;
    return encode(native_rows, arguments);
}

static PyObject *postgres(PyObject *module, PyObject *arguments) {
    (void)module;
    return encode(copy_rows, arguments);
}

static PyMethodDef methods[] = {
    {"sqlserver", sqlserver, METH_VARARGS, "See _rows.pyi."},
    {"postgres", postgres, METH_VARARGS, "See _rows.pyi."},
    {NULL, NULL, 0, NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_rows", .m_methods = methods};

PyMODINIT_FUNC PyInit__rows(void) { return PyModule_Create(&definition); }
