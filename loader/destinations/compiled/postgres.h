/* The binary format of PostgreSQL's COPY, for the types that sql/portable.py names. Numbers are big-endian. */

#define DAYS_TO_2000 730119 /* PostgreSQL counts from that year. */

static const uint8_t COPY_HEADER[19] = "PGCOPY\n\377\r\n"; /* A zero ends it. No flags and no extension follow. */

/* Writes the low `size` bytes, greatest first. It may spoil the bytes after them. Compilers make one swap of this. */
static inline uint8_t *put_big(uint8_t *out, uint64_t value, int size) {
    value <<= 64 - 8 * size;
    value = (value & UINT64_C(0x00FF00FF00FF00FF)) << 8 | (value >> 8 & UINT64_C(0x00FF00FF00FF00FF));
    value = (value & UINT64_C(0x0000FFFF0000FFFF)) << 16 | (value >> 16 & UINT64_C(0x0000FFFF0000FFFF));
    return put(out, value << 32 | value >> 32, size);
}

/* Divides a number of 128 bits in place, and returns the remainder. */
static inline uint64_t divide(uint64_t *low, uint64_t *high, uint32_t divisor) {
    if (!*high) {
        uint64_t rest = *low % divisor;
        return *low /= divisor, rest;
    }
    uint64_t upper = *high % divisor << 32 | *low >> 32, lower = upper % divisor << 32 | (*low & UINT32_MAX);
    *high /= divisor;
    *low = upper / divisor << 32 | lower / divisor;
    return lower % divisor;
}

/* A numeric is its count of digits, the first one's power, its sign, its scale, and the digits in base 10,000. */
static inline uint8_t *numeric(uint8_t *out, const Field *field, size_t slot) {
    static const uint32_t powers[4] = {1, 10, 100, 1000};
    uint64_t low, high, digits[11];
    int negative = magnitude(field, slot, &low, &high), count = 0, odd = field->scale & 3;
    if (odd && (low | high)) digits[count++] = divide(&low, &high, powers[odd]) * powers[4 - odd];
    while (low | high) digits[count++] = divide(&low, &high, 10000);
    uint16_t power = count ? (uint16_t)(count - 1 - (field->scale + 3) / 4) : 0;
    out = put_big(out, (uint64_t)count << 48 | (uint64_t)power << 32 | (uint64_t)negative << 30 | (uint16_t)field->scale, 8);
    while (count) out = put_big(out, digits[--count], 2);
    return out;
}

static inline uint8_t *copy_value(uint8_t *out, const Field *field, size_t slot) {
    Text slots = field->slots;
    switch (field->form) {
    case F_BIT:
        return put(out, (uint64_t)bit_at(slots, slot), 1);
    case F_NUMBER:
        if (field->width == 8) return put_big(out, uint64_at(slots, slot), 8);
        if (field->width == 4) return put_big(out, (uint32_t)int32_at(slots, slot), 4);
        if (field->width == 2) return put_big(out, slots[2 * slot] | (uint64_t)slots[2 * slot + 1] << 8, 2);
        return put_big(out, slots[slot], 2); /* A tinyint is stored as a smallint. */
    case F_DECIMAL:
        return numeric(out, field, slot);
    case F_GUID:
        return (uint8_t *)memcpy(out, slots + 16 * slot, 16) + 16;
    case F_DATE:
        return put_big(out, (uint32_t)int32_at(slots, slot) + UNIX_DAYS - DAYS_TO_2000, 4);
    case F_TIME:
        return put_big(out, uint64_at(slots, slot) / 10, 8);
    case F_DATETIME2:
    case F_DATETIMEOFFSET:
        return put_big(out, uint64_at(slots, slot) / 10 - DAYS_TO_2000 * (DAY / 10), 8);
    case F_BYTES:
        return copy_bytes(out, field->data + int32_at(slots, slot), field->data + int32_at(slots, slot + 1), field->data_end);
    default:
        return NULL;
    }
}

static uint8_t *copy_rows(uint8_t *out, const Field *fields, size_t count, size_t rows) {
    out = (uint8_t *)memcpy(out, COPY_HEADER, sizeof COPY_HEADER) + sizeof COPY_HEADER;
    for (size_t row = 0; row < rows; row++) {
        out = put_big(out, count, 2);
        for (const Field *field = fields; field < fields + count; field++) {
            size_t slot = field->first + row;
            if (field->validity && !bit_at(field->validity, slot)) {
                out = put(out, UINT64_MAX, 4);
                continue;
            }
            uint8_t *after = copy_value(out + 4, field, slot), size[8];
            if (!after) return NULL;
            put_big(size, (uint64_t)(after - out - 4), 4);
            memcpy(out, size, 4);
            out = after;
        }
    }
    return put(out, UINT64_MAX, 2);
}
