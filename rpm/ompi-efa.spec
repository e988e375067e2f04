# For Amazon Linux 2023, with the Open MPI that the EFA installer puts under /opt/amazon.
# docs/installing.md says how to build it and how far it has been tried.

%{!?ompi_prefix: %global ompi_prefix /opt/amazon/openmpi}
%{!?fabric_prefix: %global fabric_prefix /opt/amazon/efa}
%{!?ompi_version: %global ompi_version %(%{ompi_prefix}/bin/ompi_info --parsable | sed -n 's/^ompi:version:full://p')}
%{!?ompi_package: %global ompi_package %(rpm --query --file --queryformat '%%{NAME}' %{ompi_prefix}/bin/ompi_info)}
%{!?ompi_package_version: %global ompi_package_version %(rpm --query --queryformat '%%{EPOCHNUM}:%%{VERSION}' %{ompi_package})}

# Our libraries are private, and Open MPI's come with the package required below.
%global __provides_exclude \\.so
%global __requires_exclude ^lib(efacore|mca_common_efa|mpi|open-pal|open-rte|pmix)\\.so
# The components find both through their run path, which rpmbuild would refuse.
%global __brp_check_rpaths %{nil}

Name:           ompi-efa
Version:        0.1.0
Release:        1%{?dist}
Summary:        Open MPI transport for the AWS Elastic Fabric Adapter
License:        BSD-3-Clause
Source0:        %{name}-%{version}.tar.gz
# AWS's Open MPI has no devel headers.
Source1:        openmpi-%{ompi_version}.tar.bz2
ExclusiveArch:  x86_64 aarch64

BuildRequires:  gcc gcc-c++ make perl pkgconfig python3
BuildRequires:  hwloc-devel libevent-devel rdma-core-devel zlib-devel
# Open MPI's internal structures change between releases.
Requires:       %{ompi_package} = %{ompi_package_version}

%description
Drives EFA directly through rdma-core, for point-to-point, collective and
one-sided traffic. Only a job that names it uses it:
mpirun --mca pml cm --mca mtl efa.

%prep
%setup -q -a 1

%build
%configure --with-ompi=%{ompi_prefix} --with-ompi-source="$PWD/openmpi-%{ompi_version}" \
    --enable-system-components CPPFLAGS="-idirafter %{fabric_prefix}/include"
%make_build

%install
%make_install
find %{buildroot} -name '*.la' -delete
# The components' directory is Open MPI's, so list files. rpmbuild compresses the man pages.
find %{buildroot} ! -type d -printf '/%%P\n' | sed '\|^%{_mandir}/|s/$/*/' >installed-files

%files -f installed-files
%dir %{_libdir}/%{name}
%dir %{_libdir}/%{name}/modulefiles
%dir %{_libdir}/%{name}/modulefiles/%{name}
%dir %{_libexecdir}/%{name}
%license LICENSE
%doc CHANGELOG.md README.md docs
