"""The sums behind the progressive loss, and behind the loss and calibration of recent rows.

`totals` holds the loss and the weight of all rows. Sums that fade follow: the loss, the weight, and
then the prediction and the target of each output.
"""

from libc.math cimport exp


cdef enum Prediction:  # the cheapest way to it
    SCORE
    EXP_OF_SCORE
    TARGET_PLUS_GRADIENT


cdef struct Monitor:
    double keep  # the share of a recent sum that outlasts a row
    Prediction prediction
    Py_ssize_t n_outputs


cdef inline Monitor monitor_of(model):
    objective = model.objective
    cdef Monitor monitor = Monitor(0.5 ** (1 / model.window), SCORE, objective.n_outputs)
    link = objective.kind.link
    if link != "identity":
        is_canonical = link != "log" or objective.name == "poisson"
        monitor.prediction = TARGET_PLUS_GRADIENT if is_canonical else EXP_OF_SCORE
    return monitor


cdef inline void record(Monitor monitor, double loss, double weight, double target,
                        const double* scores, const double* gradients,
                        double* totals) noexcept nogil:
    cdef double predicted, observed
    cdef Py_ssize_t k
    totals[0] += weight * loss
    totals[1] += weight
    totals[2] = monitor.keep * totals[2] + weight * loss
    totals[3] = monitor.keep * totals[3] + weight
    for k in range(monitor.n_outputs):
        observed = target if monitor.n_outputs == 1 else <double>(target == k)
        if monitor.prediction == TARGET_PLUS_GRADIENT:
            predicted = observed + gradients[k]
        else:
            predicted = scores[k] if monitor.prediction == SCORE else exp(scores[k])
        totals[4 + 2 * k] = monitor.keep * totals[4 + 2 * k] + weight * predicted
        totals[5 + 2 * k] = monitor.keep * totals[5 + 2 * k] + weight * observed
