/* The columns that one call fills, a row at a time, and how they come from Python and go back to it. */

typedef struct {
    Column *columns;
    size_t column_count, rows, most_rows;
} Table;

static int describe(Column *column, PyObject *spec, size_t rows) {
    Py_ssize_t size;
    if (!PyArg_ParseTuple(spec, "iiiiLLy#", &column->kind, &column->width, &column->flags, &column->scale,
                          &column->low, &column->high, &column->characters, &size))
        return 0;
    column->slots = malloc((rows + 1) * (column->width ? column->width : 4));
    column->states = malloc(rows + 1);
    if (!column->slots || !column->states) return PyErr_NoMemory(), 0;
    if (!column->width) memset(column->slots, 0, 4);
    return 1;
}

/* Returns 0 with a Python exception set if it fails. Either way, `free_table` must follow. */
static int open_table(Table *table, PyObject *specs, size_t most_rows) {
    size_t count = (size_t)PyTuple_Size(specs);
    *table = (Table){calloc(count + 1, sizeof(Column)), 0, 0, most_rows};
    if (!table->columns) return PyErr_NoMemory(), 0;
    table->column_count = count;
    for (size_t i = 0; i < count; i++)
        if (!describe(&table->columns[i], PyTuple_GetItem(specs, (Py_ssize_t)i), most_rows)) return 0;
    return 1;
}

static void free_column(Column *column) {
    if (column->odd) free_column(column->odd);
    free(column->odd);
    free(column->slots);
    free(column->states);
    Py_XDECREF(column->owner);
}

static void free_table(Table *table) {
    for (size_t i = 0; i < table->column_count; i++) free_column(&table->columns[i]);
    free(table->columns);
}

static inline void put_null(Column *column, size_t row) {
    column->states[row] = IS_NULL;
    memset(column->slots + row * column->width, 0, column->width);
}

/* Discards the text that a reader appended for this row. */
static inline void drop_text(Column *column, size_t row) {
    if (!column->width) column->used = (size_t)((int32_t *)column->slots)[row];
}

/* Leaves one value of the open row to Python, and stores NULL in its place. Returns 0 if there is no memory. */
static int put_odd(Table *table, Column *column, Text text, size_t size) {
    if (!column->odd && !(column->odd = calloc(1, sizeof(Column)))) return 0;
    Column *odd = column->odd;
    if (!odd->slots && !(odd->slots = malloc(table->most_rows * 4))) return 0;
    if (!has_room(odd, odd->used + size + 1)) return 0;
    column->last_odd = odd->used;
    memcpy(odd->text + odd->used, text, size);
    odd->used += size;
    odd->text[odd->used++] = ',';
    put(odd, column->odd_count++, &(int32_t){(int32_t)table->rows}, 4);
    drop_text(column, table->rows);
    put_null(column, table->rows);
    return 1;
}

static inline void keep_row(Table *table) {
    size_t rows = ++table->rows;
    for (Column *column = table->columns, *end = column + table->column_count; column < end; column++)
        if (!column->width) ((int32_t *)column->slots)[rows] = (int32_t)column->used;
}

static void drop_row(Table *table) {
    for (size_t i = 0; i < table->column_count; i++) {
        Column *column = &table->columns[i];
        drop_text(column, table->rows);
        if (column->odd_count && (size_t)((int32_t *)column->odd->slots)[column->odd_count - 1] == table->rows) {
            column->odd_count--;
            column->odd->used = column->last_odd;
        }
    }
}

/* Foresees each column's text from the rows so far, so that it need not be moved as it grows. */
static void reserve_text(Table *table, size_t read, size_t size) {
    size_t times = size / read < table->most_rows / table->rows ? size / read : table->most_rows / table->rows;
    for (size_t i = 0; i < table->column_count; i++) {
        Column *column = &table->columns[i];
        uint64_t wanted = (uint64_t)column->used * times / 4 * 5;
        if (wanted > column->room && wanted < 2 * (uint64_t)size) make_room(column, (size_t)wanted);
    }
}

/* The column's text must not be used after this. */
static PyObject *text_of(const Column *column) {
    if (!column->owner) return PyBytes_FromStringAndSize("", 0);
    return PyByteArray_Resize(column->owner, (Py_ssize_t)column->used) ? NULL : Py_NewRef(column->owner);
}

static PyObject *odd_values(const Column *column) {
    if (!column->odd_count) Py_RETURN_NONE;
    return Py_BuildValue("y#y#", column->odd->slots, (Py_ssize_t)column->odd_count * 4, column->odd->text,
                         (Py_ssize_t)column->odd->used - 1);
}

/* Returns a column's buffers and counts to Python, as the tuple that _native.pyi calls ColumnBuffers. */
static PyObject *column_buffers(const Column *column, size_t rows) {
    PyObject *bits = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(rows + 7) / 8);
    if (!bits) return NULL;
    uint8_t *packed = (uint8_t *)PyBytes_AsString(bits);
    Py_ssize_t values = 0, rounded = 0, mended[3] = {0, 0, 0};
    for (size_t row = 0; row < rows; row += 8) {
        uint64_t states = 0, ones = 0x0101010101010101;
        memcpy(&states, column->states + row, rows - row < 8 ? rows - row : 8);
        /* One multiplication packs the low bits of eight bytes into one byte. The other two add such bits up. */
        packed[row / 8] = (uint8_t)((states & ones) * 0x0102040810204080 >> 56);
        values += (Py_ssize_t)((states & ones) * ones >> 56);
        rounded += (Py_ssize_t)((states >> 1 & ones) * ones >> 56);
        if (states & ones * (WAS_TRIMMED | WAS_MARKER | WAS_OUT_OF_RANGE))
            for (int i = 0; i < 3; i++) mended[i] += (Py_ssize_t)((states >> (2 + i) & ones) * ones >> 56);
    }
    size_t size = column->width ? rows * column->width : (rows + 1) * 4;
    return Py_BuildValue("nnNy#NN(nnn)", (Py_ssize_t)rows - values, rounded, bits, column->slots, (Py_ssize_t)size,
                         text_of(column), odd_values(column), mended[0], mended[1], mended[2]);
}

static PyObject *table_buffers(const Table *table) {
    PyObject *columns = PyList_New((Py_ssize_t)table->column_count);
    for (size_t i = 0; columns && i < table->column_count; i++) {
        PyObject *column = column_buffers(&table->columns[i], table->rows);
        if (!column || PyList_SetItem(columns, (Py_ssize_t)i, column)) Py_CLEAR(columns);
    }
    return columns;
}
