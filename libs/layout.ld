/* The order of a library's code. The kernel maps it 64 KiB at a time, so a rank takes fewer page faults and less memory
   if what every job runs lies together. A function goes with the first pattern that its mangled name matches, in which a
   module's name follows its length. A pattern that no longer matches costs only some of that gain. */
SECTIONS {
    .text : {
        /* What most jobs never run. */
        *(.text.*rampion_rma* .text.*rampion_io* .text.*fortran* .text.*dynamic* .text.*faults* .text.*4file*
          .text.*3tcp* .text.*ethernet* .text.*fabric* .text.*3ofi* .text.*3ucx* .text.*5probe* .text.*3pmi*
          .text.*gimli* .text.*backtrace* .text.*demangle* .text.*4sort* .text.*btree*)
        /* Starting, sending and ending. */
        *(.text.*rampion_base* .text.*rampion_os* .text.*rampion_bootstrap* .text.*rampion_engine*
          .text.*rampion_profile* .text.*3shm* .text.*6select* .text.*7network* .text.*7process* .text.*4team*
          .text.*7handles* .text.*Init* .text.*Finalize*
          .text.*raw_vec* .text.*hashbrown* .text.*4cell* .text.*2rc* .text.*3fmt* .text.*3str* .text.*3std* .text.*rustix*)
        *(.text.*drop_in_place*)
        *(.text .text.*)
    }
} INSERT AFTER .init;
