/* Takes the model's tables from Python. Once they have passed here, no value in one can point outside another. */

#include "model.h"

#define NAME "policies.injection.tables"
enum { MAX_TABLES = 32 };

typedef struct {
    Tables tables;
    Py_buffer lent[MAX_TABLES];
    int count;
} Prepared;

static void release(Prepared *prepared) {
    for (int index = 0; index < prepared->count; index++) PyBuffer_Release(&prepared->lent[index]);
    Py_XDECREF(prepared->tables.vocabulary);
    PyMem_Free(prepared);
}

static void release_capsule(PyObject *capsule) { release(PyCapsule_GetPointer(capsule, NAME)); }

static const void *borrow(Prepared *prepared, PyObject *named, const char *name, Py_ssize_t item, Py_ssize_t count) {
    if (PyErr_Occurred()) return NULL;
    PyObject *table = PyMapping_GetItemString(named, name);
    if (!table) return NULL;
    Py_buffer *view = &prepared->lent[prepared->count];
    int failed = PyObject_GetBuffer(table, view, PyBUF_C_CONTIGUOUS);
    Py_DECREF(table);
    if (failed) return NULL;
    prepared->count++;
    if (view->itemsize != item || view->len != item * count)
        PyErr_Format(PyExc_ValueError, "the table `%s` must have %zd items of %zd bytes", name, count, item);
    return view->buf;
}

static void too_large(const char *name, Py_ssize_t limit) {
    PyErr_Format(PyExc_ValueError, "the table `%s` must hold numbers below %zd", name, limit);
}

#define BORROW(name, count) tables->name = borrow(prepared, named, #name, sizeof *tables->name, count)
#define BORROW_INDEXES(name, count, limit)                                                                             \
    BORROW(name, count);                                                                                               \
    for (Py_ssize_t index = PyErr_Occurred() ? 0 : (count); index--;)                                                  \
        if (tables->name[index] >= (limit)) {                                                                          \
            too_large(#name, limit);                                                                                   \
            break;                                                                                                     \
        }

static void fill(Prepared *prepared, PyObject *named) {
    Tables *tables = &prepared->tables;
    PyObject *concepts = PyMapping_GetItemString(named, "concepts");
    if (!concepts) return;
    Py_ssize_t numbers = tables->numbers = PyObject_Size(concepts);
    Py_DECREF(concepts);
    if (numbers < 0) return;
    tables->vocabulary = PyMapping_GetItemString(named, "vocabulary");

    BORROW(folded, FOLDED_CHARACTERS);
    BORROW(words_only, 256);
    BORROW(signs, BYTE_PAIRS);
    BORROW(ends, SIGN_SETS);
    BORROW(opens, SIGN_SETS);
    BORROW(stem_hash, STEM_LETTERS + 1);
    BORROW_INDEXES(stems, 1 << STEM_BITS, numbers);

    BORROW(sieve_words, numbers * UNITS);
    BORROW(sieve_signs, SIGN_SETS * UNITS);
    BORROW(sieve_openers, numbers * UNITS);
    BORROW(sieve_floors, (MAX_SENTENCE_WORDS + 1) * UNITS);
    BORROW(sieve_outputs, UNITS);
    BORROW(sieve_bars, MAX_SENTENCE_WORDS + 1);
    BORROW(roles, numbers);

    BORROW_INDEXES(marks, 256, CONCEPTS);
    BORROW_INDEXES(concepts, numbers, CONCEPTS);
    BORROW_INDEXES(endings, BYTE_PAIRS, CONCEPTS);
    BORROW_INDEXES(groups, CONCEPTS, CONCEPTS + GROUPS);
    BORROW_INDEXES(fields, numbers, FIELDS);
    BORROW(leads, CONCEPTS);
    BORROW(labels, CONCEPTS);
    BORROW(topics, numbers * TOPIC_SIZE);
    BORROW(multipliers, RUN_WORDS * COLUMNS * RUNS);

    BORROW(hashed, 1 << FEATURE_BITS);
    BORROW(pairs, TRAITS * TRAITS);
    BORROW(context, CONCEPTS);
    BORROW(bias, 1);
    BORROW(scales, MAX_SENTENCE_WORDS + 1);
}

PyObject *prepare(PyObject *Py_UNUSED(module), PyObject *named) {
    Prepared *prepared = PyMem_Calloc(1, sizeof *prepared);
    if (!prepared) return PyErr_NoMemory();
    fill(prepared, named);
    PyObject *capsule = PyErr_Occurred() ? NULL : PyCapsule_New(prepared, NAME, release_capsule);
    if (!capsule) release(prepared);
    return capsule;
}

const Tables *tables_in(PyObject *capsule) {
    Prepared *prepared = PyCapsule_GetPointer(capsule, NAME);
    return prepared ? &prepared->tables : NULL;
}
