/* The types that DAT takes from Linux. */
#ifndef _DAT_PLATFORM_SPECIFIC_H_
#define _DAT_PLATFORM_SPECIFIC_H_

#include <netinet/in.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h> /* existing programs count on it */
#include <sys/socket.h>
#include <sys/types.h>

typedef uint32_t DAT_UINT32;
typedef uint64_t DAT_UINT64;
__extension__ typedef unsigned long long DAT_UVERYLONG;
typedef int DAT_COUNT;
typedef int DAT_FD;
typedef void* DAT_PVOID;
typedef DAT_UINT64 DAT_PADDR;

typedef struct sockaddr DAT_SOCK_ADDR;
typedef struct sockaddr_in6 DAT_SOCK_ADDR6;
#define DAT_AF_INET AF_INET
#define DAT_AF_INET6 AF_INET6

/* The arguments of socket(2). */
typedef struct dat_comm {
  int domain;
  int type;
  int protocol;
} DAT_COMM;

#ifndef DAT_OPTIMAL_ALIGNMENT
#define DAT_OPTIMAL_ALIGNMENT 256
#endif

#define DAT_IA_HANDLE_TO_UL(handle) ((unsigned long)(handle))
#define DAT_UL_TO_IA_HANDLE(number) ((DAT_IA_HANDLE)(number))

/* As in C, any int is a value of a DAT enumeration: flags are combined, and extensions add more. */
#if defined(__cplusplus) && __cplusplus >= 201103L
#define DAPPLE_ENUM_BASE : int
#else
#define DAPPLE_ENUM_BASE
#endif

/* Lets C++ combine the values of an enumeration without a cast, as C does. A program's own
 * operators take precedence, since these are templates or take an int. */
#if defined(__cplusplus) && __cplusplus >= 201103L
#define DAPPLE_FLAG_OPERATOR(Result, op, Left, Right)                              \
  extern "C++" template <typename = void>                                          \
  constexpr Result operator op(Left left, Right right) noexcept {                  \
    return static_cast<Result>(static_cast<int>(left) op static_cast<int>(right)); \
  }
#define DAPPLE_FLAG_ASSIGNMENT(Flags, op)                                      \
  extern "C++" inline Flags& operator op##=(Flags& left, int right) noexcept { \
    return left = static_cast<Flags>(static_cast<int>(left) op right);         \
  }
#define DAPPLE_FLAGS(Flags)                              \
  DAPPLE_FLAG_OPERATOR(Flags, |, Flags, Flags)           \
  DAPPLE_FLAG_OPERATOR(Flags, &, Flags, Flags)           \
  DAPPLE_FLAG_ASSIGNMENT(Flags, |)                       \
  DAPPLE_FLAG_ASSIGNMENT(Flags, &)                       \
  extern "C++" template <typename = void>                \
  constexpr Flags operator~(Flags flags) noexcept {      \
    return static_cast<Flags>(~static_cast<int>(flags)); \
  }
#define DAPPLE_MORE_FLAGS(Flags, More)        \
  DAPPLE_FLAG_OPERATOR(Flags, |, Flags, More) \
  DAPPLE_FLAG_OPERATOR(Flags, |, More, Flags)
#else
#define DAPPLE_FLAGS(Flags)
#define DAPPLE_MORE_FLAGS(Flags, More)
#endif

/* Annotations that existing programs use in their own declarations. */
#define DAT_API
#define DAT_EXPORT extern
#ifndef IN
#define IN
#endif
#ifndef OUT
#define OUT
#endif
#ifndef INOUT
#define INOUT
#endif

#endif
