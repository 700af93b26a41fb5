AC_PREREQ([2.69])
AC_INIT([refit], [0.2.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_SRCDIR([agent/main.c])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Werror])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_LN_S
AC_PROG_SED

dnl The oldest of Debian 11, Ubuntu 22.04 and RHEL 9.
PKG_CHECK_MODULES([COMMON], [glib-2.0 >= 2.66 json-c >= 0.14 libcurl >= 7.74 libsystemd >= 247 libcrypto >= 1.1.1 yaml-0.1 zlib])
AC_DEFINE([GLIB_VERSION_MIN_REQUIRED], [GLIB_VERSION_2_66], [Do not warn of what later releases of GLib deprecate.])
AC_DEFINE([GLIB_VERSION_MAX_ALLOWED], [GLIB_VERSION_2_66], [Warn of what they add.])
AC_DEFINE([OPENSSL_API_COMPAT], [0x10100000L], [Keep the interface of OpenSSL 1.1.])
AC_DEFINE([CURL_DISABLE_DEPRECATION], [1], [What replaces the deprecated options is too new.])
PKG_CHECK_MODULES([HOST], [libpci libudev libselinux])
PKG_CHECK_MODULES([SERVER], [libmicrohttpd >= 0.9.71])

AC_ARG_ENABLE([tests], [AS_HELP_STRING([--disable-tests], [build without cmocka; make check then fails])], [], [enable_tests=yes])
AS_IF([test "$enable_tests" = yes], [PKG_CHECK_MODULES([TEST], [cmocka])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])], [], [enable_werror=no])
AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])], [], [enable_sanitizers=no])
AC_ARG_WITH([systemdsystemunitdir], [AS_HELP_STRING([--with-systemdsystemunitdir=DIR], [where units go])],
            [], [with_systemdsystemunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemdsystemunitdir], [$with_systemdsystemunitdir])

WARNING_CFLAGS="-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wundef -Wwrite-strings"
WARNING_CFLAGS="$WARNING_CFLAGS -Wpointer-arith -Wno-unused-parameter -Wno-missing-field-initializers"
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])

dnl HARDEN_IF_POSSIBLE(FLAGS, OTHERWISE): adds FLAGS if the compiler and libc take them without a warning.
AC_DEFUN([HARDEN_IF_POSSIBLE], [
saved_CFLAGS=$CFLAGS
CFLAGS="$CFLAGS -O1 -Werror $1"
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#include <string.h>]])],
                  [HARDENING_CFLAGS="$HARDENING_CFLAGS $1"], [HARDENING_CFLAGS="$HARDENING_CFLAGS $2"])
CFLAGS=$saved_CFLAGS])

HARDENING_CFLAGS="-fPIE -fstack-protector-strong -fstack-clash-protection"
HARDEN_IF_POSSIBLE([-ftrivial-auto-var-init=zero])
AS_CASE([`$CC -dumpmachine`],
        [x86_64*], [HARDENING_CFLAGS="$HARDENING_CFLAGS -fcf-protection"],
        [aarch64*], [HARDENING_CFLAGS="$HARDENING_CFLAGS -mbranch-protection=standard"])
dnl ASan does not see into fortified calls, and glibc fortifies only optimised code.
AS_IF([test "$enable_sanitizers" = yes],
      [HARDENING_CFLAGS="$HARDENING_CFLAGS -U_FORTIFY_SOURCE -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"],
      [AS_CASE([" $CFLAGS "], [*" -O0 "*], [],
               [HARDEN_IF_POSSIBLE([-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3], [-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2])])])
AC_SUBST([WARNING_CFLAGS])
AC_SUBST([HARDENING_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
