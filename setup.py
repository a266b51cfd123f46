"""Packaging. ``requirements.txt`` pins these requirements for ``make env``; ``make lock`` rewrites it."""

from pathlib import Path

from setuptools import find_namespace_packages, find_packages, setup
from setuptools.command.build_py import build_py

# They lie beside the package in a checkout, and inside it when it is installed.
CONFIGS = ['aerial_plugin.configs', *(f'aerial_plugin.configs.{name}' for name in find_namespace_packages('configs'))]
# They import without torch, which importing aerial_plugin loads.
TOOL_PACKAGES = ['aerial_cli', 'aerial_mmcv_fallback']


class BuildWithStartupFile(build_py):
    """Also installs the ``.pth`` file: the stock tools import mmcv before any config can import the plugin."""

    def run(self) -> None:
        super().run()
        # An editable wheel takes nothing from build_lib; install_lib is its root.
        directory = self.get_finalized_command('install').install_lib if self.editable_mode else self.build_lib
        self.copy_file('tools/aerial_mmcv_fallback.pth', directory)


setup(
    name='aerial_plugin',
    version='0.6.0',
    description='Fast detection of tiny rotated objects in aerial images, as an MMRotate plugin',
    long_description=Path(__file__).with_name('README.md').read_text(encoding='utf-8'),
    long_description_content_type='text/markdown',
    license='Apache-2.0',
    python_requires='>=3.14',
    packages=[*find_packages(include=['aerial_plugin*']), *TOOL_PACKAGES, *CONFIGS],
    package_dir={'aerial_plugin.configs': 'configs'} | {name: f'tools/{name}' for name in TOOL_PACKAGES},
    package_data={'aerial_plugin': ['weights/*']} | dict.fromkeys(CONFIGS, ['README.md', 'metafile.yml']),
    install_requires=[
        'matplotlib>=3.11',
        'numba>=0.68',
        'numpy>=2.3',
        'onedl-mmcv>=2.3.6',
        'onedl-mmdetection>=3.5.1',
        'onedl-mmengine>=0.10.12',
        'onedl-mmrotate>=1.2.1',
        'pillow',
        'pyyaml',
        'rasterio',
        'rich',
        'scikit-learn',
        'scipy',
        'terminaltables',
        'tifffile',
        'torch>=2.11',
        'torchvision',
    ],
    extras_require={
        'video': ['av'],
        'onnx': ['onnx', 'onnxruntime'],
        'openvino': ['onnx', 'openvino'],
        'track': ['trackers>=2.6.1,<3'],
        'oirds': ['python-calamine>=0.12'],
        'dev': [
            'mypy',
            'pot',
            'pytest',
            'pytest-xdist',
            'rectpack',
            'ruff',
            'setuptools',
            'shapely',
            'types-pyyaml',
            'xlwt',
        ],
    },
    cmdclass={'build_py': BuildWithStartupFile},
    entry_points={'console_scripts': ['aerial = aerial_cli.main:run_process']},
)
