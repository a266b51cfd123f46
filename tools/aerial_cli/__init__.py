"""The ``aerial`` command: a module a subcommand, each with ``add_arguments`` and ``run``.

``run`` returns the exit status, or ``None`` for 0.

Importing ``aerial_plugin`` loads torch and OpenMMLab, which takes seconds. So the command lives beside
that package and imports it only inside ``run``, and ``--help`` answers at once.
"""
