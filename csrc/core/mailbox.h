/* The way in for other threads. It is counted, because a stuck thread may outlive its loop. */
#ifndef TIDE_MAILBOX_H
#define TIDE_MAILBOX_H

#include "core/loop.h"

/* Any thread may call these three. */
Mailbox *mailbox_retain(Mailbox *mailbox);
void mailbox_release(Mailbox *mailbox);
/* Queues `job` for an I/O phase, or drops it if the loop has closed. It makes a system call only
 * if the loop is asleep. */
void mailbox_post(Mailbox *mailbox, Job *job);

/* For the rest of the core. NULL if memory is short. */
Mailbox *mailbox_new(uv_async_t *wake_up);
bool mailbox_has_mail(Mailbox *mailbox);
/* Waits a moment for mail, without sleeping. */
void mailbox_spin(Mailbox *mailbox);
/* Asks to be woken by the next post. Returns false if there is mail already. */
bool mailbox_prepare_to_sleep(Mailbox *mailbox);
/* Moves the mail to the end of `jobs`. */
void mailbox_collect(Mailbox *mailbox, Link *jobs);
/* From now on a post leaves the wake-up handle alone, so that it can be closed. */
void mailbox_stop_waking(Mailbox *mailbox);
/* Collects for the last time, and releases the loop's reference. */
void mailbox_close(Mailbox *mailbox, Link *jobs);

#endif
