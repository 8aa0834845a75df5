"""The Spack package. Copy it to packages/rankwire/ in a repository, and run `spack dev-build rankwire@0.1.0` here."""

# mypy: disable-error-code="import-not-found, misc"
from spack.package import (
    Executable,
    Prefix,
    Spec,
    depends_on,
    find_libraries,
    provides,
    variant,
    version,
)
from spack_repo.builtin.build_systems.generic import Package


class Rankwire(Package):
    """An MPI library and launcher, with the standard ABI and MPICH's."""

    version("0.1.0")
    variant("verbs", default=True, description="The transport on RDMA datagrams")
    variant("fabric", default=True, description="The transport on libfabric")
    provides("mpi@:5.0")

    depends_on("c", type="build")
    depends_on("rust@1.88:", type="build")
    depends_on("rdma-core", when="+verbs")
    depends_on("libfabric", when="+fabric")
    for feature in ["+verbs", "+fabric"]:
        depends_on("llvm +clang", type="build", when=feature)

    @property
    def libs(self) -> object:
        return find_libraries("libmpi_abi", self.prefix.lib)

    def install(self, spec: Spec, prefix: Prefix) -> None:
        features = [f"--features={name}" for name in ["verbs", "fabric"] if spec.satisfies(f"+{name}")]
        Executable("mpi-abi/package")("--prefix", prefix, *features or ["--no-rdma"])

    def setup_dependent_package(self, _module: object, _dependent: Spec) -> None:
        self.spec.mpicc = self.prefix.bin.mpicc
        self.spec.mpicxx = self.prefix.bin.mpicxx
        self.spec.mpifc = self.prefix.bin.mpifort
        self.spec.mpif77 = self.prefix.bin.mpif77
