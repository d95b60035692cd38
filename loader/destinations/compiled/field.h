/* One column of a batch: its Arrow buffers, and how its values are to be written. */

#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Only little-endian machines are supported."
#endif

#define SECOND INT64_C(10000000)
#define MINUTE (60 * SECOND)
#define DAY (86400 * SECOND)
#define UNIX_DAYS 719162

/* The output has this many spare bytes, so that a short value can be written as one whole block. */
#define SLACK 64

/* The same as Form in __init__.py. The forms from F_BYTES on have offsets and data, and the others fixed slots. */
enum {
    F_BIT, F_NUMBER, F_DECIMAL, F_MONEY, F_GUID, F_DATE, F_TIME, F_DATETIME2, F_DATETIMEOFFSET, F_SMALLDATETIME,
    F_DATETIME, F_BYTES, F_UTF16, F_CODE_PAGE
};

typedef const uint8_t *Text;

typedef struct {
    int form;
    int width; /* of a slot, in bytes */
    int prefix; /* the size of the byte count that stands before each of SQL Server's values */
    int precision, scale;
    size_t first; /* Arrow's offset: the slot of the first row */
    Text validity; /* NULL if no value is NULL */
    Text slots; /* values, or offsets into `data` */
    Text data, data_end; /* for a datetimeoffset, the minutes */
    Text table; /* for F_CODE_PAGE, the one or two bytes of each character below U+10000, or zero */
} Field;

static inline int bit_at(Text bits, size_t slot) { return bits[slot / 8] >> slot % 8 & 1; }

static inline int32_t int32_at(Text slots, size_t slot) {
    int32_t value;
    memcpy(&value, slots + 4 * slot, 4);
    return value;
}

static inline uint64_t uint64_at(Text slots, size_t slot) {
    uint64_t value;
    memcpy(&value, slots + 8 * slot, 8);
    return value;
}

/* Writes the low `size` bytes, least first. It may spoil the bytes after them. */
static inline uint8_t *put(uint8_t *out, uint64_t value, int size) {
    memcpy(out, &value, 8);
    return out + size;
}

/* Gives a decimal's magnitude in two halves, and returns whether it is negative. */
static inline int magnitude(const Field *field, size_t slot, uint64_t *low, uint64_t *high) {
    uint64_t negative = uint64_at(field->slots, 2 * slot + 1) >> 63;
    *low = (uint64_at(field->slots, 2 * slot) ^ (0 - negative)) + negative;
    *high = (uint64_at(field->slots, 2 * slot + 1) ^ (0 - negative)) + (negative & (*low == 0));
    return (int)negative;
}
