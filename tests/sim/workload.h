/* Chooses at random the names, mode and options of a worker's acquire. */
#ifndef SIM_WORKLOAD_H
#define SIM_WORKLOAD_H

#include "worker.h"

/* Returns false if the schedule disables `feature`, else true once in `inverse_probability`. */
bool should_use_feature(workload_feature feature, size_t inverse_probability);

/* Sets self->parameters and self->name_indexes. */
void choose_parameters(worker *self);

/* Call after choose_parameters(). */
int64_t choose_wait_ms(const worker *self);

#endif
