// A GEMM microkernel for dg2: a 16 x 8 tile of f32 from f16, with DPAS, in subgroups of 8. It has not run on a GPU.
//
// Limits: both matrices are k-major and under 4 GiB; a and b are aligned to 4 bytes; lda, ldb and h0 are even;
// k - h0 is a multiple of 16; m and n are at least 1. It has no options, and does not prefetch.
//
//   r1       a, b (64 bits each), lda, ldb, m, n
//   r2       k, i0, j0, h0, local_id_m, local_id_n
//   r64-r79  c, in two blocks of 8 x 8. A register is a column, and a lane is a row.

// The rows of the tile go in r4 and r5, and its columns in r6. Those past the edge repeat the last.
(W)      mov        (8|M0)  r3.0<1>:uw        0x76543210:uv
(W)      shl        (1|M0)  r2.4<1>:d         r2.4<0;1,0>:d     4:w
(W)      shl        (1|M0)  r2.5<1>:d         r2.5<0;1,0>:d     3:w
(W)      add        (2|M0)  r1.6<1>:d         r1.6<1;1,0>:d     -1:w
(W)      add        (1|M0)  r2.1<1>:d         r2.1<0;1,0>:d     r2.4<0;1,0>:d  {I@1}
(W)      add        (1|M0)  r2.2<1>:d         r2.2<0;1,0>:d     r2.5<0;1,0>:d
(W)      add        (8|M0)  r4.0<1>:d         r2.1<0;1,0>:d     r3.0<1;1,0>:uw  {I@1}
(W)      add        (8|M0)  r6.0<1>:d         r2.2<0;1,0>:d     r3.0<1;1,0>:uw
(W)      add        (8|M0)  r5.0<1>:d         r4.0<1;1,0>:d     8:w  {I@1}
(W)      sel        (16|M0) (lt)f0.0 r4.0<1>:d r4.0<1;1,0>:d     r1.6<0;1,0>:d  {I@1}
(W)      sel        (8|M0)  (lt)f0.0 r6.0<1>:d r6.0<1;1,0>:d     r1.7<0;1,0>:d

// Each becomes the offset in bytes of its element h0. A multiplication takes 16 bits of the stride at a time.
(W)      mul        (16|M0) r7.0<1>:d         r4.0<1;1,0>:d     r1.9<0;1,0>:uw  {I@1}
(W)      mul        (16|M0) r4.0<1>:d         r4.0<1;1,0>:d     r1.8<0;1,0>:uw
(W)      shl        (16|M0) r7.0<1>:d         r7.0<1;1,0>:d     16:w  {I@1}
(W)      add        (16|M0) r4.0<1>:d         r4.0<1;1,0>:d     r2.3<0;1,0>:d
(W)      add        (16|M0) r4.0<1>:d         r4.0<1;1,0>:d     r7.0<1;1,0>:d  {I@1}
(W)      shl        (16|M0) r4.0<1>:d         r4.0<1;1,0>:d     1:w  {I@1}
(W)      mul        (8|M0)  r9.0<1>:d         r6.0<1;1,0>:d     r1.11<0;1,0>:uw  {I@1}
(W)      mul        (8|M0)  r6.0<1>:d         r6.0<1;1,0>:d     r1.10<0;1,0>:uw
(W)      shl        (8|M0)  r9.0<1>:d         r9.0<1;1,0>:d     16:w  {I@1}
(W)      add        (8|M0)  r6.0<1>:d         r6.0<1;1,0>:d     r2.3<0;1,0>:d
(W)      add        (8|M0)  r6.0<1>:d         r6.0<1;1,0>:d     r9.0<1;1,0>:d  {I@1}
(W)      shl        (8|M0)  r6.0<1>:d         r6.0<1;1,0>:d     1:w  {I@1}

// Their addresses go in r10, r12 and r14. dg2 has no 64-bit addition, so a flag holds the carry.
(W)      add        (8|M0)  r10.0<2>:ud       r4.0<1;1,0>:ud    r1.0<0;1,0>:ud  {I@1}
(W)      mov        (8|M0)  r10.1<2>:ud       r1.1<0;1,0>:ud
(W)      cmp        (8|M0)  (lt)f0.0 null<1>:ud r10.0<2;1,0>:ud   r1.0<0;1,0>:ud  {I@1}
(W&f0.0) add        (8|M0)  r10.1<2>:ud       r10.1<2;1,0>:ud   1:uw  {I@1}
(W)      add        (8|M0)  r12.0<2>:ud       r5.0<1;1,0>:ud    r1.0<0;1,0>:ud  {I@1}
(W)      mov        (8|M0)  r12.1<2>:ud       r1.1<0;1,0>:ud
(W)      cmp        (8|M0)  (lt)f0.0 null<1>:ud r12.0<2;1,0>:ud   r1.0<0;1,0>:ud  {I@1}
(W&f0.0) add        (8|M0)  r12.1<2>:ud       r12.1<2;1,0>:ud   1:uw  {I@1}
(W)      add        (8|M0)  r14.0<2>:ud       r6.0<1;1,0>:ud    r1.2<0;1,0>:ud  {I@1}
(W)      mov        (8|M0)  r14.1<2>:ud       r1.3<0;1,0>:ud
(W)      cmp        (8|M0)  (lt)f0.0 null<1>:ud r14.0<2;1,0>:ud   r1.2<0;1,0>:ud  {I@1}
(W&f0.0) add        (8|M0)  r14.1<2>:ud       r14.1<2;1,0>:ud   1:uw  {I@1}

(W)      mov        (16|M0) r64.0<1>:ud       0:uw
(W)      mov        (16|M0) r66.0<1>:ud       0:uw
(W)      mov        (16|M0) r68.0<1>:ud       0:uw
(W)      mov        (16|M0) r70.0<1>:ud       0:uw
(W)      mov        (16|M0) r72.0<1>:ud       0:uw
(W)      mov        (16|M0) r74.0<1>:ud       0:uw
(W)      mov        (16|M0) r76.0<1>:ud       0:uw
(W)      mov        (16|M0) r78.0<1>:ud       0:uw

STEP:
(W)      cmp        (1|M0)  (ge)f0.1 null<1>:d r2.3<0;1,0>:d     r2.0<0;1,0>:d  {I@1}
(W&f0.1) jmpi               DONE

// 16 elements of each column of B, with a block load each, into r40-r47.
(W)      mov        (2|M0)  r16.0<1>:ud       r14.0<1;1,0>:ud
(W)      mov        (2|M0)  r17.0<1>:ud       r14.2<1;1,0>:ud
(W)      mov        (2|M0)  r18.0<1>:ud       r14.4<1;1,0>:ud
(W)      mov        (2|M0)  r19.0<1>:ud       r14.6<1;1,0>:ud
(W)      mov        (2|M0)  r20.0<1>:ud       r15.0<1;1,0>:ud
(W)      mov        (2|M0)  r21.0<1>:ud       r15.2<1;1,0>:ud
(W)      mov        (2|M0)  r22.0<1>:ud       r15.4<1;1,0>:ud
(W)      mov        (2|M0)  r23.0<1>:ud       r15.6<1;1,0>:ud
(W)      send.ugm   (1|M0)  r40 r16 null:0 0x0 0x0210C580  {A@1,$0}
(W)      send.ugm   (1|M0)  r41 r17 null:0 0x0 0x0210C580  {$1}
(W)      send.ugm   (1|M0)  r42 r18 null:0 0x0 0x0210C580  {$2}
(W)      send.ugm   (1|M0)  r43 r19 null:0 0x0 0x0210C580  {$3}
(W)      send.ugm   (1|M0)  r44 r20 null:0 0x0 0x0210C580  {$4}
(W)      send.ugm   (1|M0)  r45 r21 null:0 0x0 0x0210C580  {$5}
(W)      send.ugm   (1|M0)  r46 r22 null:0 0x0 0x0210C580  {$6}
(W)      send.ugm   (1|M0)  r47 r23 null:0 0x0 0x0210C580  {$7}
(W)      add        (8|M0)  r14.0<2>:ud       r14.0<2;1,0>:ud   32:uw
(W)      cmp        (8|M0)  (lt)f0.0 null<1>:ud r14.0<2;1,0>:ud   32:uw  {I@1}
(W&f0.0) add        (8|M0)  r14.1<2>:ud       r14.1<2;1,0>:ud   1:uw  {I@1}

// 16 elements of each row of A, with two gathers of four pairs, into r24-r31 and r32-r39.
(W)      send.ugm   (8|M0)  r24 r10 null:0 0x0 0x04403580  {A@1,$8}
(W)      send.ugm   (8|M0)  r32 r12 null:0 0x0 0x04403580  {A@1,$9}
(W)      add        (8|M0)  r10.0<2>:ud       r10.0<2;1,0>:ud   16:uw  {$8.src}
(W)      cmp        (8|M0)  (lt)f0.0 null<1>:ud r10.0<2;1,0>:ud   16:uw  {I@1}
(W&f0.0) add        (8|M0)  r10.1<2>:ud       r10.1<2;1,0>:ud   1:uw  {I@1}
(W)      add        (8|M0)  r12.0<2>:ud       r12.0<2;1,0>:ud   16:uw  {$9.src}
(W)      cmp        (8|M0)  (lt)f0.0 null<1>:ud r12.0<2;1,0>:ud   16:uw  {I@1}
(W&f0.0) add        (8|M0)  r12.1<2>:ud       r12.1<2;1,0>:ud   1:uw  {I@1}
(W)      send.ugm   (8|M0)  r28 r10 null:0 0x0 0x04403580  {A@1,$10}
(W)      send.ugm   (8|M0)  r36 r12 null:0 0x0 0x04403580  {A@1,$11}
(W)      add        (8|M0)  r10.0<2>:ud       r10.0<2;1,0>:ud   16:uw  {$10.src}
(W)      cmp        (8|M0)  (lt)f0.0 null<1>:ud r10.0<2;1,0>:ud   16:uw  {I@1}
(W&f0.0) add        (8|M0)  r10.1<2>:ud       r10.1<2;1,0>:ud   1:uw  {I@1}
(W)      add        (8|M0)  r12.0<2>:ud       r12.0<2;1,0>:ud   16:uw  {$11.src}
(W)      cmp        (8|M0)  (lt)f0.0 null<1>:ud r12.0<2;1,0>:ud   16:uw  {I@1}
(W&f0.0) add        (8|M0)  r12.1<2>:ud       r12.1<2;1,0>:ud   1:uw  {I@1}

(W)      add        (1|M0)  r2.3<1>:d         r2.3<0;1,0>:d     16:w
(W)      sync.allwr         null
(W)      dpas.8x8   (8|M0)  r64:f r64:f r24:hf r40.0:hf  {$12}
(W)      dpas.8x8   (8|M0)  r72:f r72:f r32:hf r40.0:hf  {$13}
(W)      sync.allwr         null
(W)      jmpi               STEP
DONE:
