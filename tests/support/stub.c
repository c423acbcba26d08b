// A program that the real ncu runs without a GPU, as long as it is linked statically.
//   stub args WORD...   prints its words     stub env NAME     prints that variable
//   stub exit CODE      exits with CODE      stub flood        prints 50 MB
//   stub stdin          reports its stdin    stub hang FILE    never ends; appends its pids to FILE
//   stub sleep          waits a second       stub child        waits a second for a child
//   stub detach FILE    ends, and leaves a daemon that appends its pid to FILE
//   stub checkpoint FILE  on SIGTERM, it and its child each append 30 parts to FILE, in 3 s
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void note_pid_and_hang(const char* path) {
  FILE* file = fopen(path, "a");
  fprintf(file, "%d\n", getpid());
  fclose(file);
  for (;;) pause();
}

// Besides itself, it leaves a daemon: orphaned, in its own session, and deaf to SIGTERM.
static void hang(const char* path) {
  if (fork() == 0) {
    setsid();
    if (fork() != 0) _exit(0);
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
  }
  note_pid_and_hang(path);
}

static void wake(int number) {}

static void checkpoint(const char* path) {
  signal(SIGTERM, wake);
  fork();
  pause();
  for (int part = 0; part < 30; ++part) {
    usleep(100000);
    FILE* file = fopen(path, "a");
    fprintf(file, "%d\n", part);
    fclose(file);
  }
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  if (!strcmp(mode, "hang")) hang(argv[2]);
  if (!strcmp(mode, "checkpoint")) checkpoint(argv[2]);
  if (!strcmp(mode, "detach") && fork() == 0 && setsid()) note_pid_and_hang(argv[2]);
  if (!strcmp(mode, "sleep")) sleep(1);
  if (!strcmp(mode, "child")) fork() ? wait(NULL) : sleep(1);
  if (!strcmp(mode, "exit")) return atoi(argv[2]);
  if (!strcmp(mode, "env")) printf("%s is %s\n", argv[2], getenv(argv[2]));
  if (!strcmp(mode, "stdin")) puts(getchar() == EOF ? "stdin is closed" : "stdin has data");
  if (!strcmp(mode, "args")) for (int i = 2; i < argc; ++i) printf("[%s]", argv[i]);
  if (!strcmp(mode, "flood")) for (int i = 0; i < 1000000; ++i) printf("%049d\n", i);
  puts("the stub ran");
  return 0;
}
