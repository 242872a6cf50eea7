version: v2
modules:
  - path: proto
    excludes:
      - proto/python
      - proto/typescript
lint:
  use:
    - STANDARD
    - COMMENT_SERVICE
    - COMMENT_RPC
    - COMMENT_MESSAGE
    - COMMENT_ENUM
