/* `entry_ends.find_ends` in C. It builds no values, so it only counts braces outside strings. */

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <string.h>

/* `at` is just after the opening quote. Null if the string never ends. */
static const char *after_string(const char *at, const char *end) {
    for (const char *quote; (quote = memchr(at, '"', (size_t)(end - at))); at = quote + 1) {
        const char *backslashes = quote;
        while (backslashes > at && backslashes[-1] == '\\') backslashes--;
        if ((quote - backslashes) % 2 == 0) return quote + 1;
    }
    return NULL;
}

static const char *after_object(const char *at, const char *end, Py_ssize_t *values) {
    for (Py_ssize_t depth = 0; at && at < end;) {
        char byte = *at++;
        *values += byte == ',' || byte == '[' || byte == '{';
        if (byte == '"') at = after_string(at, end);
        else if (byte == '{') depth++;
        else if (byte == '}' && !--depth) return at;
    }
    return NULL;
}

static const char *after_space(const char *at, const char *end) {
    while (at < end && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')) at++;
    return at;
}

static PyObject *find_ends(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *raw;
    Py_ssize_t size, start;
    if (!PyArg_ParseTuple(arguments, "y#n", &raw, &size, &start)) return NULL;
    if (start < 0 || start > size) return PyErr_Format(PyExc_IndexError, "the start is outside the text");
    const char *at = raw + start, *end = raw + size;
    PyObject *ends = PyList_New(0);
    while (ends) {
        at = after_space(at, end);
        if (at < end && *at == ',') at = after_space(at + 1, end);
        if (at == end || *at != '{') break;
        Py_ssize_t values = 0;
        at = after_object(at, end, &values);
        PyObject *entry = at ? Py_BuildValue("nn", at - raw - start, values)
                             : PyErr_Format(PyExc_ValueError, "an object never ends");
        if (!entry || PyList_Append(ends, entry)) Py_CLEAR(ends);
        Py_XDECREF(entry);
    }
    return ends;
}

static PyMethodDef functions[] = {{"find_ends", find_ends, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_entry_ends", .m_methods = functions};

PyMODINIT_FUNC PyInit__entry_ends(void) { return PyModuleDef_Init(&definition); }
