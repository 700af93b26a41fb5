%{!?_unitdir: %global _unitdir /usr/lib/systemd/system}
%global units refit-agent.service refit-recover.service refit-resume.service

Name:           refit
Version:        0.2.0
Release:        %{?refit_release}%{!?refit_release:1}%{?dist}
Summary:        In-place updates of Kubernetes hosts and their DPUs
# The source is Apache-2.0. The agent and refitctl link libpci, which is GPL-2.0-or-later.
License:        Apache-2.0 AND GPL-3.0-or-later
Source0:        refit-%{version}.tar.gz
BuildRequires:  gcc make systemd-rpm-macros tzdata
BuildRequires:  pkgconfig(glib-2.0) >= 2.66, pkgconfig(libcurl) >= 7.74, pkgconfig(libsystemd) >= 247
BuildRequires:  pkgconfig(cmocka) pkgconfig(json-c) pkgconfig(libcrypto) pkgconfig(libmicrohttpd) pkgconfig(libpci)
BuildRequires:  pkgconfig(libselinux) pkgconfig(libudev) pkgconfig(yaml-0.1) pkgconfig(zlib)

%description
Refit rolls machine configs and BlueField images out across a cluster.

%package agent
Summary:        In-place updates of a Kubernetes host and its DPUs
Requires:       refitctl = %{version}-%{release}
Requires(preun): coreutils refitctl
Recommends:     ca-certificates

%description agent
The agent follows its Node, applies the machine config and the cards' images
as one transaction, and rolls back if the host is unhealthy afterwards.

%package -n refitctl
Summary:        Command line for Refit's host and DPU updates
Requires:       tzdata

%description -n refitctl
It plans and applies updates on one host, and steers rollouts in a cluster.

%package coordinator
Summary:        Rollouts of host and DPU updates across a Kubernetes cluster
Requires:       tzdata

%description coordinator
The coordinator renders targets, admits nodes within budgets, and drains them.

%prep
%autosetup

%build
%configure --with-systemdsystemunitdir=%{_unitdir} --docdir=%{_sysconfdir}/refit
%make_build

%check
%make_build check

%install
%make_install

# Where systemd's macros are missing, as on Debian, systemctl is called in their place.
%post agent
%{?systemd_post:%systemd_post %{units}}
%{!?systemd_post:[ ! -d /run/systemd/system ] || systemctl daemon-reload || :}

%preun agent
# Without the agent, nothing would finish or undo an update that is under way.
if [ "$1" = 0 ] && [ -e /var/lib/refit/journal.json ]; then
    timeout 5 refit-agent --config=/dev/null --await-idle || [ $? != 124 ] || {
        echo "An update is under way (refitctl why); remove refit-agent once it has ended." >&2
        exit 1
    }
fi
%{?systemd_preun:%systemd_preun %{units}}
%{!?systemd_preun:[ "$1" != 0 ] || systemctl disable --now %{units} || :}

%postun agent
%{?systemd_postun_with_restart:%systemd_postun_with_restart refit-agent.service}
%{!?systemd_postun_with_restart:[ "$1" = 0 ] || systemctl try-restart refit-agent.service || :}

%files agent
%license LICENSE
%dir %{_sysconfdir}/refit
%config(noreplace) %attr(0600, root, root) %{_sysconfdir}/refit/agent.conf
%{_bindir}/refit-agent
%{_unitdir}/refit-*.service
%{_prefix}/lib/systemd/catalog/refit.catalog
%{_mandir}/man8/refit-agent.8*

%files -n refitctl
%license LICENSE
%doc README.md docs examples
%{_bindir}/refitctl
%{_bindir}/kubectl-refit
%{_datadir}/bash-completion/completions/refitctl
%{_mandir}/man1/refitctl.1*

%files coordinator
%license LICENSE
%{_bindir}/refit-coordinator
%{_mandir}/man8/refit-coordinator.8*
