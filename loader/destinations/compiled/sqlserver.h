/* SQL Server's native rows. sqlserver/native.py defines them. */

#define DAYS_TO_1900 693595

/* Five bytes of ticks under three of days. A server that holds fewer digits has them cut here. */
static inline uint64_t time_and_date(const Field *field, size_t slot) {
    uint64_t ticks = uint64_at(field->slots, slot);
    if (field->scale < 7) ticks -= ticks % 10;
    return ticks % DAY | ticks / DAY << 40;
}

static inline uint8_t *native_text(uint8_t *out, const Field *field, size_t slot) {
    Text in = field->data + int32_at(field->slots, slot), end = field->data + int32_at(field->slots, slot + 1);
    uint8_t *start = out + field->prefix, *after;
    if (field->form == F_UTF16) after = to_utf16(start, in, end, field->data_end);
    else if (field->form == F_CODE_PAGE) after = to_code_page(start, in, end, field->data_end, field->table);
    else after = copy_bytes(start, in, end, field->data_end);
    if (!after) return NULL;
    uint64_t count = (uint64_t)(after - start);
    if (field->prefix == 2) memcpy(out, &count, 2);
    else memcpy(out, &count, 8);
    return after;
}

static inline uint8_t *native_value(uint8_t *out, const Field *field, size_t slot) {
    Text slots = field->slots;
    uint64_t low, high;
    switch (field->form) {
    case F_BIT:
        return put(out, (uint64_t)bit_at(slots, slot), 1);
    case F_NUMBER:
        if (field->width == 8) return put(out, uint64_at(slots, slot), 8);
        if (field->width == 4) return put(out, (uint32_t)int32_at(slots, slot), 4);
        if (field->width == 2) return put(out, slots[2 * slot] | (uint64_t)slots[2 * slot + 1] << 8, 2);
        return put(out, slots[slot], 1);
    case F_DECIMAL:
        out[2] = !magnitude(field, slot, &low, &high);
        out[0] = (uint8_t)field->precision, out[1] = (uint8_t)field->scale;
        return put(put(out + 3, low, 8), high, 8);
    case F_MONEY:
        low = uint64_at(slots, 2 * slot);
        return put(out, low >> 32 | low << 32, 8);
    case F_GUID: {
        static const uint8_t order[8] = {3, 2, 1, 0, 5, 4, 7, 6};
        for (int i = 0; i < 8; i++) out[i] = slots[16 * slot + order[i]];
        return put(out + 8, uint64_at(slots, 2 * slot + 1), 8);
    }
    case F_DATE:
        return put(out, (uint32_t)int32_at(slots, slot) + UNIX_DAYS, 3);
    case F_TIME:
        return put(out, time_and_date(field, slot), 5);
    case F_DATETIME2:
        return put(out, time_and_date(field, slot), 8);
    case F_DATETIMEOFFSET:
        out = put(out, time_and_date(field, slot), 8);
        memcpy(out, field->data + 2 * slot, 2);
        return out + 2;
    case F_SMALLDATETIME:
        low = uint64_at(slots, slot);
        return put(put(out, low / DAY - DAYS_TO_1900, 2), low % DAY / MINUTE, 2);
    default:
        low = uint64_at(slots, slot);
        return put(put(out, low / DAY - DAYS_TO_1900, 4), (low % DAY * 300 + SECOND / 2) / SECOND, 4);
    }
}

static uint8_t *native_rows(uint8_t *out, const Field *fields, size_t count, size_t rows) {
    for (size_t row = 0; row < rows; row++)
        for (const Field *field = fields; field < fields + count; field++) {
            size_t slot = field->first + row;
            if (field->validity && !bit_at(field->validity, slot)) {
                out = put(out, UINT64_MAX, field->prefix);
            } else if (field->form >= F_BYTES) {
                if (!(out = native_text(out, field, slot))) return NULL;
            } else {
                uint8_t *after = native_value(out + 1, field, slot);
                *out = (uint8_t)(after - out - 1);
                out = after;
            }
        }
    return out;
}
