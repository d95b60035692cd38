/* The buffers of one output column.
 *
 * Each read_* function takes a pointer to a value's first byte. It returns a pointer past the value, or NULL if it is
 * unsure. The input ends in PADDING zero bytes, which none of them accepts, so they need no bounds checks.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Words are read in little-endian order. The Python lane will be used."
#endif

#if defined(__SSE2__) && defined(__GNUC__)
#include <emmintrin.h>
#define HAS_SSE2
#endif

#define PADDING 64

typedef const uint8_t *Text;

enum { K_OTHER, K_BIT, K_INTEGER, K_DECIMAL, K_FLOAT, K_DATE, K_TIME, K_DATETIME, K_DATETIMEOFFSET, K_UUID,
       K_NVARCHAR, K_VARCHAR, K_UTF8, K_VARBINARY, K_BINARY };
enum { MAY_BE_NULL = 1, MAY_BE_ABSENT = 2, IS_IGNORED = 4, IS_HEX = 8, IS_TRIMMED = 16, HAS_MARKERS = 32 };
enum { IS_NULL = 0, IS_VALUE = 1, IS_ROUNDED = 3, IS_SUSPECT = 3 }; /* only text is suspect, and it is never rounded */
enum { WAS_TRIMMED = 4, WAS_MARKER = 8, WAS_OUT_OF_RANGE = 16 };    /* further bits in a state */

typedef struct Column {
    int kind;
    int width;           /* bytes per slot; 0 if the slots are offsets into `text` */
    int flags;
    int scale;           /* -1 for datetime, -2 for smalldatetime */
    long long low, high; /* the range; for text, `high` is the width; for a decimal, `low` is its whole digits */
    Text characters;     /* a bit for each character that takes one byte of the code page; for dates, see temporal.h;
                            with HAS_MARKERS, a count and then the slots that a marker would give */

    uint8_t *slots, *states, *text;
    PyObject *owner;     /* the bytearray that holds `text`, which Python then takes without a copy */
    size_t used, room;   /* the bytes used and allocated in `text` */
    size_t last_record;  /* the number, from 1, of the last record that had this key */

    struct Column *odd;  /* the values that are left to Python: their rows in `slots`, their JSON in `text` */
    size_t odd_count, last_odd; /* how many they are, and where the text of the last one starts */
} Column;

static inline int is_digit(uint8_t c) { return (uint8_t)(c - '0') < 10; }

static inline Text skip_space(Text p) {
    while (*p <= ' ' && (*p == ' ' || *p == '\n' || *p == '\r' || *p == '\t')) p++;
    return p;
}

static inline void put(Column *column, size_t row, const void *value, size_t size) {
    memcpy(column->slots + row * size, value, size);
}

static int make_room(Column *column, size_t size) {
    if (!column->owner) column->owner = PyByteArray_FromStringAndSize(NULL, 0);
    if (!column->owner || PyByteArray_Resize(column->owner, (Py_ssize_t)size))
        return PyErr_Clear(), 0; /* the record then goes to the Python lane */
    column->text = (uint8_t *)PyByteArray_AsString(column->owner);
    column->room = size;
    return 1;
}

static inline int has_room(Column *column, size_t size) { return size <= column->room || make_room(column, 2 * size); }
