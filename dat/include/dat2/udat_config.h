/* Which version of DAT a program is compiled for. */
#ifndef _UDAT_CONFIG_H_
#define _UDAT_CONFIG_H_

#define DAT_VERSION_MAJOR 2
#define DAT_VERSION_MINOR 0

#ifndef DAT_EXTENSIONS
#define DAT_EXTENSIONS 1
#endif

#endif
