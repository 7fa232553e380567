"""Which git settings can run nothing. Whatever is not listed here counts as able to."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from hive_sandbox.workspace.git_folders import Roots, is_sandbox_path
from hive_sandbox.workspace.host_git import ConfigEntry
from hive_sandbox.workspace.paths import parent

HARMLESS = """
    core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase core.symlinks
    core.precomposeunicode core.autocrlf core.eol core.safecrlf core.sparsecheckout core.sparsecheckoutcone
    core.quotepath core.untrackedcache core.abbrev core.commentchar core.whitespace core.longpaths
    extensions.objectformat extensions.refstorage extensions.worktreeconfig extensions.relativeworktrees
    index.* user.name user.email user.signingkey author.* committer.* init.defaultbranch color.* advice.* status.*
    commit.gpgsign commit.verbose tag.gpgsign pull.rebase pull.ff push.default push.autosetupremote push.followtags
    fetch.prune fetch.prunetags merge.ff merge.conflictstyle rebase.autostash rebase.autosquash rerere.* gc.auto
    maintenance.auto maintenance.strategy diff.algorithm diff.renames log.date receive.denycurrentbranch
    receive.denynonfastforwards branch.autosetupmerge branch.autosetuprebase branch.*.merge branch.*.rebase
    branch.*.description branch.*.vscode-merge-base branch.*.gh-merge-base branch.*.github-pr-* remote.*.fetch
    remote.*.push remote.*.mirror remote.*.tagopt remote.*.prune remote.*.promisor remote.*.partialclonefilter
    remote.*.gh-resolved submodule.active submodule.*.active submodule.*.branch lfs.repositoryformatversion
    lfs.*.access beads.role options.no-commit options.edit options.signoff options.record-origin options.allow-*
    options.mainline options.keep-redundant-commits options.default-msg-cleanup
""".split()  # noqa: SIM905
ADDRESSES = ("remote.*.url", "remote.*.pushurl", "submodule.*.url", "branch.*.remote", "branch.*.pushremote")
STRATEGIES = ("ort", "recursive", "resolve", "octopus", "ours", "subtree")


def is_harmless(entry: ConfigEntry, git_folder: str, roots: Roots) -> bool:
    key, value = entry[0], entry[1] or ""
    if key == "core.worktree":
        return roots.holds(os.path.realpath(os.path.join(git_folder, value)))
    if key == "options.strategy":
        return value in STRATEGIES
    if key == "remote.pushdefault" or any(fnmatchcase(key, pattern) for pattern in ADDRESSES):
        return _is_harmless_address(value, git_folder, roots)
    # A subsection changes a key's meaning, so `*` stands for one only where the pattern has room for it.
    return any(fnmatchcase(key, p) and (key.count(".") == 1 or p.count(".") == 2 or p == "color.*") for p in HARMLESS)


def _is_harmless_address(address: str, git_folder: str, roots: Roots) -> bool:
    # `NAME::` and unknown schemes start helper programs.
    if re.match(r"(https?|ssh|git)://[^-]|\w[^/:]*:(?!:|//)", address):
        return True
    # A push to a folder runs its hooks, and only the workspace's have been checked.
    is_plain_path = not re.search(r"^[~-]|:|\.\.", address)
    places = (os.path.realpath(os.path.join(base, address)) for base in (git_folder, parent(git_folder)))
    return is_plain_path and all(roots.holds(place) or is_sandbox_path(place) for place in places)


def config_text(entries: Iterable[ConfigEntry]) -> str:
    lines, last_header = [], ""
    for key, value in entries:
        head, _, name = key.rpartition(".")
        section, has_subsection, subsection = head.partition(".")
        header = f"[{section} {_quoted(subsection)}]" if has_subsection else f"[{section}]"
        lines += [header] * (header != last_header)
        lines.append(f"\t{name}" if value is None else f"\t{name} = {_quoted(value)}")
        last_header = header
    return "".join(line + "\n" for line in lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
