"""Gets each image: the local one, else a pull, else a build. A new image takes the name only once it works."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from hive_sandbox.agents.model import Agent
from hive_sandbox.engine.diagnosis import diagnose, last_words
from hive_sandbox.engine.images import catalog, recipes
from hive_sandbox.engine.images.catalog import Image, toolchain_is_current
from hive_sandbox.engine.images.recipes import Recipe
from hive_sandbox.engine.images.starting_image import starting_image
from hive_sandbox.engine.images.workshop import Workshop
from hive_sandbox.errors import HiveError
from hive_sandbox.host.checks import require_fit_store
from hive_sandbox.host.files import locked
from hive_sandbox.plan import names
from hive_sandbox.settings.folders import project_key

BASE = "base"
BASE_MAX_AGE = 7 * 86400


class ImageSupply(Workshop):
    def ensure(self, agent: Agent) -> None:
        with self._turn(agent.name):
            if not (self._exists(agent.name) or self._pull(agent)):
                self._build_agent(agent, "")

    def ensure_base(self, *, bootstrap: bool = False) -> None:
        if not self._exists(BASE):
            with self._turn(BASE):
                if not self._exists(BASE):
                    self._build_base(bootstrap)

    def ensure_toolchain(self, agent: Agent, project: Path) -> None:
        name = names.toolchain_image(agent.name, self.settings)
        with self._turn(agent.name):
            if not toolchain_is_current(self.podman, agent.name, name):
                recipe = recipes.toolchain_recipe(self.settings)
                with self._draft(agent.name, recipe.check, (name,)) as draft:
                    labels = {catalog.OWNER_LABEL: project_key(project)}
                    title = "building the project's toolchain"
                    self._build_on(names.image(agent.name), title, draft, recipe, labels, self.settings.build_inputs)

    def build_base(self, *, bootstrap: bool) -> None:
        with self._turn(BASE):
            self._build_base(bootstrap)

    def build_agents(self, agents: Sequence[Agent], versions: Mapping[str, str]) -> None:
        def build(agent: Agent) -> None:
            with self._turn(agent.name):
                self._build_agent(agent, versions[agent.name])

        self._in_parallel(build, agents)

    def push(self, agent: str) -> str:
        remote = self.remote_name(agent)
        self.step(f"pushing {remote}", self.podman.argv("push", self.tls_flag, names.image(agent), remote))
        return remote

    def remote_name(self, agent: str) -> str:
        return f"{self.settings.registry}/hive-{agent}:latest"

    def published_versions(self, agents: Sequence[Agent], image: str = names.image(BASE)) -> dict[str, str]:
        """Ask npm, inside an image, since the host need not have it."""
        script = 'for p; do (echo "$p $(npm view --fetch-retries=1 --json -- "$p" version | tr -d "\\n")") & done; wait'
        done = self.run_online(image, "bash", "-c", script, "bash", *(agent.package for agent in agents))
        answers = dict(line.partition(" ")[::2] for line in done.text.splitlines())
        versions = {}
        for agent in agents:
            # A range gives a list, with the newest last.
            found = re.search(r'"(\d[\w.+-]*)"\s*\]?\s*$', answers.get(agent.package, ""))
            if not found:
                problem = f"cannot find the newest version of {agent.package}: {last_words(done.complaint, 6)}"
                raise diagnose(done.complaint, self.podman.env) or HiveError(problem, "Check the network and the name.")
            versions[agent.name] = found[1]
        return versions

    def why_outdated(self, image: Image, base: Image | None, published: str = "") -> str:
        """Empty for an image that a rebuild would not change, and for the user's own."""
        agent = self.settings.agents.get(image.target)
        if image.origin == "custom" or not (agent or image.target == BASE):
            return ""
        if published and published != image.version:
            return f"{published} is out"
        recipe = recipes.agent_recipe(agent, image.version, self.settings) if agent else recipes.base_recipe()
        if image.labels.get(catalog.RECIPE_LABEL) != recipe.digest:
            return "its recipe changed"
        if not agent:
            return "over a week old" if time.time() - image.created > BASE_MAX_AGE else ""
        on_old_base = base and image.origin == "built" and image.labels.get(catalog.PARENT_LABEL) != base.id
        return "its base changed" if on_old_base else ""

    def _pull(self, agent: Agent) -> bool:
        if not self.settings.registry:
            return False
        self._require_fit_store()
        remote = self.remote_name(agent.name)
        try:
            with self._draft(agent.name, (agent.interactive[0], "--version"), _names(agent.name, "pulled")) as draft:
                self.step(f"pulling {remote}", self.podman.argv("pull", self.tls_flag, remote))
                self.podman.call("tag", remote, draft)
                self.podman.call("untag", draft, remote)
        except HiveError as error:
            self.notify(f"{error.message}\nbuilding it here instead")
            return False
        return True

    def _build_base(self, bootstrap: bool) -> None:
        self._require_fit_store()
        recipe = recipes.base_recipe()
        with (
            starting_image(self, bootstrap=bootstrap) as start,
            self._draft(BASE, recipe.check, _names(BASE, "built")) as draft,
        ):
            self._build_on(start, "building hive-base", draft, recipe, {}, {})

    def _build_agent(self, agent: Agent, version: str) -> None:
        self.ensure_base()
        version = version or self.published_versions([agent])[agent.name]
        recipe = recipes.agent_recipe(agent, version, self.settings)
        with self._draft(agent.name, recipe.check, _names(agent.name, "built")) as draft:
            title = f"building hive-{agent.name} {version}"
            self._build_on(names.image(BASE), title, draft, recipe, {catalog.VERSION_LABEL: version}, {})

    def _build_on(
        self, parent: str, title: str, tag: str, recipe: Recipe, labels: Mapping[str, str], files: Mapping[str, bytes]
    ) -> None:
        parent_id = self.podman.call("image", "inspect", "--format={{.Id}}", parent)
        labels = {**labels, catalog.PARENT_LABEL: parent_id, catalog.RECIPE_LABEL: recipe.digest}
        self.build(
            title, tag, recipe.containerfile, parent=parent_id, arguments=recipe.arguments, labels=labels, files=files
        )

    @contextmanager
    def _draft(self, target: str, check: Sequence[str], final_names: Sequence[str]) -> Iterator[str]:
        """Yields a name to make the image under, then tests that image and gives it its real names."""
        draft = names.image(target, f"draft-{os.urandom(6).hex()}")
        try:
            yield draft
            self.notify(f"testing hive-{target}; its first start takes a while")
            # No sandbox ever runs the base itself, so it is spared the slow copy for the user mapping.
            done = self.run_online(draft, *check) if target == BASE else self.smoke_test(draft, *check)
            if not done.ok:
                problem = f"the new hive-{target} fails `{' '.join(check)}`: {last_words(done.complaint or done.text)}"
                raise diagnose(done.complaint, self.podman.env) or HiveError(problem, "No image has changed.")
            self.podman.call("tag", draft, *final_names)
        finally:
            self.podman.attempt("rmi", "--no-prune", draft)
        catalog.remove_superseded(self.podman)

    def _require_fit_store(self) -> None:
        if not self.podman.remote:
            require_fit_store(self.podman.env)

    def _exists(self, target: str) -> bool:
        return self.podman.attempt("image", "exists", names.image(target)).ok

    def _turn(self, target: str) -> AbstractContextManager[None]:
        lock = self.folders.runtime / "locks" / f"image-{target}"
        return locked(lock, lambda: self.notify(f"waiting for another hive that is getting hive-{target}"))

    def _in_parallel(self, work: Callable[[Agent], None], agents: Sequence[Agent]) -> None:
        with ThreadPoolExecutor(4) as pool:
            try:
                errors = [future.exception() for future in [pool.submit(work, agent) for agent in agents]]
            except BaseException:
                self.cancel()
                raise
        if failures := [error for error in errors if error]:
            for error in failures[:-1]:
                self.notify(str(error))
            raise failures[-1]


def _names(target: str, origin: str) -> tuple[str, str]:
    return names.image(target, f"{origin}-{os.urandom(6).hex()}"), names.image(target)
