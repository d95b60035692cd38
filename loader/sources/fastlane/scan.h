/* What the reader needs in order to cut a file, at far less cost than parsing it. The input here has no padding. */

/* A bit for each of 64 bytes. */
typedef struct {
    uint64_t quotes, slashes, brackets;
} Marks;

#ifdef HAS_SSE2
static inline Marks marks_of(Text p) {
    Marks marks = {0, 0, 0};
    for (int i = 0; i < 64; i += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(p + i)), folded = _mm_or_si128(bytes, _mm_set1_epi8(0x20));
        marks.quotes |= (uint64_t)_mm_movemask_epi8(equal(bytes, '"')) << i;
        marks.slashes |= (uint64_t)_mm_movemask_epi8(equal(bytes, '\\')) << i;
        marks.brackets |= (uint64_t)_mm_movemask_epi8(_mm_or_si128(equal(folded, '{'), equal(folded, '}'))) << i;
    }
    return marks;
}

static inline int lowest_bit(uint64_t bits) { return __builtin_ctzll(bits); }
#else
static inline Marks marks_of(Text p) {
    Marks marks = {0, 0, 0};
    for (int i = 0; i < 64; i++) {
        marks.quotes |= (uint64_t)(p[i] == '"') << i;
        marks.slashes |= (uint64_t)(p[i] == '\\') << i;
        marks.brackets |= (uint64_t)((p[i] | 0x20) == '{' || (p[i] | 0x20) == '}') << i;
    }
    return marks;
}

static inline int lowest_bit(uint64_t bits) {
    int index = 0;
    while (!(bits >> index & 1)) index++;
    return index;
}
#endif

/* Returns the brackets that are outside strings. `escaped` and `in_string` carry over from the 64 bytes before. */
static inline uint64_t outside_strings(Marks marks, uint64_t *escaped, uint64_t *in_string) {
    uint64_t targets = *escaped, last = 0;
    for (uint64_t slashes = marks.slashes & ~targets; slashes; slashes &= ~(last | last << 1)) {
        last = slashes & (0 - slashes);
        targets |= last << 1;
    }
    *escaped = last >> 63;
    uint64_t inside = marks.quotes & ~targets;
    for (int shift = 1; shift < 64; shift *= 2) inside ^= inside << shift; /* the parity of the quotes so far */
    inside ^= *in_string;
    *in_string = 0 - (inside >> 63);
    return marks.brackets & ~inside;
}

/* This must give the same result as `outline` in json/brackets.py. */
static PyObject *outline(PyObject *module, PyObject *arguments) {
    Py_buffer data;
    Py_ssize_t limit, depth = 0, closing = -1, too_deep = -1;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "y*n", &data, &limit)) return NULL;
    Column ends = {0}; /* only its text is used, as a buffer that grows */
    uint64_t escaped = 0, in_string = 0;
    int has_memory = has_room(&ends, 8);
    for (Py_ssize_t base = 0; base < data.len; base += 64) {
        Text p = (Text)data.buf + base;
        uint8_t tail[64];
        if (data.len - base < 64) p = memcpy(memset(tail, 0, 64), p, (size_t)(data.len - base));
        for (uint64_t bits = outside_strings(marks_of(p), &escaped, &in_string); bits; bits &= bits - 1) {
            int index = lowest_bit(bits);
            depth += (p[index] & 2) - 1; /* only the opening brackets have this bit */
            if (depth == 0) has_memory &= append(&ends, (Text)&(int64_t){base + index + 1}, 8);
            if (depth < 0 && closing < 0) closing = base + index;
            if (depth > limit && too_deep < 0) too_deep = base + index;
        }
    }
    PyObject *result = has_memory ? Py_BuildValue("y#nn", ends.text, (Py_ssize_t)ends.used, closing, too_deep) : PyErr_NoMemory();
    Py_XDECREF(ends.owner);
    PyBuffer_Release(&data);
    return result;
}

static inline int is_blank(uint8_t byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

static inline Text next_of(uint8_t byte, Text p, Text end) {
    Text found = memchr(p, byte, (size_t)(end - p));
    return found ? found : end;
}

/* Writes the stripped lines that are not empty, with a comma and a line break between. Without `to`, it only measures. */
static size_t write_lines(char *to, Text p, Text end) {
    size_t used = 0;
    for (Text feed = p, carriage = p;;) {
        while (p < end && is_blank(*p)) p++;
        if (p == end) return used;
        if (feed <= p) feed = next_of('\n', p, end);
        if (carriage <= p) carriage = next_of('\r', p, end);
        Text last = feed < carriage ? feed : carriage;
        while (is_blank(last[-1])) last--;
        if (used && to) memcpy(to + used, ",\n", 2);
        used += used ? 2 : 0;
        if (to) memcpy(to + used, p, (size_t)(last - p));
        used += (size_t)(last - p);
        p = last;
    }
}

static PyObject *join_lines(PyObject *module, PyObject *argument) {
    Py_buffer data;
    (void)module;
    if (PyObject_GetBuffer(argument, &data, PyBUF_SIMPLE)) return NULL;
    Text start = data.buf, end = start + data.len;
    PyObject *joined = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)write_lines(NULL, start, end));
    if (joined) write_lines(PyBytes_AsString(joined), start, end);
    PyBuffer_Release(&data);
    return joined;
}
