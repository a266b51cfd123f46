"""Measure the time per frame that fusion, decoding and encoding add."""

from __future__ import annotations

import argparse
import resource
import tempfile
from collections import deque
from functools import partial
from pathlib import Path

from aerial_plugin import Detector
from aerial_plugin.apis.batch import OutputOptions, detect_files
from aerial_plugin.apis.benchmark.timing import print_timings, time_call
from aerial_plugin.fileio.video import VideoReader
from aerial_plugin.inference.sources import plan_sources


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('video', type=Path, help='video file; all of its frames are loaded into memory')
    parser.add_argument('--model', default='vehicles')
    parser.add_argument('--mode', default='auto')
    parser.add_argument('--rounds', type=int, default=3)
    args = parser.parse_args()
    fusion_detector, plain_detector = (Detector(args.model, mode=args.mode, fusion=fusion) for fusion in (True, False))
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = Path(temporary_directory)
        sources = plan_sources([args.video], output_directory)
        detect_video = partial(detect_files, fusion_detector, sources, output_directory, lambda result: None)
        detect_video(OutputOptions())
        print(f'Peak memory with drawing: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB')
        frames = [frame for frame, _ in VideoReader(str(args.video))]
        workloads = {
            'in memory, no fusion': lambda: deque(plain_detector.stream(frames), 0),
            'in memory, with fusion': lambda: deque(fusion_detector.stream(frames), 0),
            'file to detections.jsonl': partial(detect_video, OutputOptions(boxes=False)),
            'file to detections.jsonl and video': partial(detect_video, OutputOptions()),
        }
        durations: dict[str, list[float]] = {name: [] for name in workloads}
        for _ in range(args.rounds):
            for name, run_workload in workloads.items():
                durations[name].append(time_call(run_workload) / len(frames))  # type: ignore[arg-type]
    print_timings(f'{args.video}, per frame', durations)


if __name__ == '__main__':
    main()
