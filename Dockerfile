FROM python:3.15-slim
# PyTorch's CPU build, which is several gigabytes smaller than the default one.
ARG PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu
COPY . /src
RUN pip install --no-cache-dir '/src[encoder]' && useradd --create-home spreadwatch

USER spreadwatch
WORKDIR /home/spreadwatch
# A new volume takes the owner of the directory that it is mounted on.
RUN mkdir state encoders
# Compiles the engine into the image, so that containers start at once.
RUN spreadwatch run generated:500 --no-refresh --json >/dev/null
ENTRYPOINT ["spreadwatch"]
