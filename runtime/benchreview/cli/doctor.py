"""`bench doctor`."""

from typer import Exit

from benchreview.cli import flags, sandbox_flags


@flags.with_flags(sandbox_flags.backend)
def command(fields: flags.Fields, as_json: flags.Json = False) -> None:
    """Check the engine, and list the providers that are configured."""
    import anyio

    from benchreview.authoring.doctor import diagnose
    from benchreview.cli.terminal import say, table

    found = anyio.run(diagnose, flags.make_options(fields))
    if as_json:
        print(found.model_dump_json(indent=2))
    else:
        for title, items in (("Machine", found.machine), ("Provider", found.providers)):
            table((title, "State", "Detail"), ([item.name, item.state, item.detail] for item in items))
            say()
        say("Trials can run here." if found.ready else "Trials cannot run here.", "green" if found.ready else "red")
        if not any(item.state == "ok" for item in found.providers):
            say("No provider is configured. The oracle and scripts need none.")
    raise Exit(0 if found.ready else 1)
