#include "core/mailbox.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/spin.h"

struct Mailbox {
  pthread_mutex_t lock;
  Link jobs;
  uv_async_t *wake_up; /* NULL once the loop has closed */
  bool is_sleeping;
  atomic_bool has_mail; /* read without the lock */
  atomic_int references;
  Spinner spinner; /* the loop's */
};

Mailbox *mailbox_new(uv_async_t *wake_up) {
  Mailbox *mailbox = calloc(1, sizeof *mailbox);
  if (!mailbox) return NULL;
  pthread_mutex_init(&mailbox->lock, NULL);
  list_init(&mailbox->jobs);
  mailbox->wake_up = wake_up;
  return mailbox_retain(mailbox);
}

Mailbox *mailbox_retain(Mailbox *mailbox) {
  atomic_fetch_add(&mailbox->references, 1);
  return mailbox;
}

void mailbox_release(Mailbox *mailbox) {
  if (atomic_fetch_sub(&mailbox->references, 1) > 1) return;
  pthread_mutex_destroy(&mailbox->lock);
  free(mailbox);
}

void mailbox_post(Mailbox *mailbox, Job *job) {
  pthread_mutex_lock(&mailbox->lock);
  bool is_open = mailbox->wake_up != NULL;
  if (is_open) {
    list_append(&mailbox->jobs, &job->link);
    atomic_store_explicit(&mailbox->has_mail, true, memory_order_relaxed);
    if (mailbox->is_sleeping) uv_async_send(mailbox->wake_up);
    mailbox->is_sleeping = false;
  }
  pthread_mutex_unlock(&mailbox->lock);
  if (!is_open && job->kind->drop) job->kind->drop(job);
}

bool mailbox_has_mail(Mailbox *mailbox) {
  return atomic_load_explicit(&mailbox->has_mail, memory_order_relaxed);
}

void mailbox_spin(Mailbox *mailbox) {
  spin_until(&mailbox->spinner, &mailbox->has_mail);
}

bool mailbox_prepare_to_sleep(Mailbox *mailbox) {
  if (mailbox_has_mail(mailbox)) return false;
  pthread_mutex_lock(&mailbox->lock);
  bool is_empty = mailbox->is_sleeping = list_is_empty(&mailbox->jobs);
  pthread_mutex_unlock(&mailbox->lock);
  return is_empty;
}

void mailbox_collect(Mailbox *mailbox, Link *jobs) {
  if (!mailbox_has_mail(mailbox)) return;
  pthread_mutex_lock(&mailbox->lock);
  list_move_all(jobs, &mailbox->jobs);
  atomic_store_explicit(&mailbox->has_mail, false, memory_order_relaxed);
  pthread_mutex_unlock(&mailbox->lock);
}

void mailbox_stop_waking(Mailbox *mailbox) {
  pthread_mutex_lock(&mailbox->lock);
  mailbox->is_sleeping = false;
  pthread_mutex_unlock(&mailbox->lock);
}

void mailbox_close(Mailbox *mailbox, Link *jobs) {
  pthread_mutex_lock(&mailbox->lock);
  list_move_all(jobs, &mailbox->jobs);
  mailbox->wake_up = NULL;
  pthread_mutex_unlock(&mailbox->lock);
  mailbox_release(mailbox);
}
