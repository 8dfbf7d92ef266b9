/* The command's signal handlers, and its defences against an odd inherited state. The library
 * installs no handlers: the only other one is the timer of progress.c. */
#ifndef CLI_SIGNALS_H
#define CLI_SIGNALS_H

/* Before any file is opened or thread started. From then on:
 * - an interrupt first removes unfinished files and stops the compiler;
 * - a mapped file that is cut short is an error that names it, and not a bare SIGBUS;
 * - a closed pipe or a file size limit is an error from write();
 * - no file takes the number of a standard stream that was closed. */
void signals_prepare(void);

#endif
