# The conda recipe: rattler-build build -r mpi-abi/packaging/recipe.yaml -c conda-forge
package:
  name: rankwire
  version: 0.1.0

source:
  path: ../..

build:
  skip: not linux
  script: mpi-abi/package --prefix "$PREFIX" --no-rdma

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('rust') }}
    - binutils
    - sysroot_${{ target_platform }} 2.28.*
  run_constraints:
    # The same files are in these. An external build is empty, and lets the packages built for MPICH install.
    - mpich * external_*
    - openmpi <0

tests:
  - script:
      - rankwire ring -n 2 --ptl shm
      - mpicc -show

about:
  summary: An MPI library and launcher, with the standard ABI and MPICH's
  license: Apache-2.0
  license_file: LICENSE
