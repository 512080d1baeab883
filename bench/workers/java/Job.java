import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** The settings of one measurement. bench/README.md documents the keys. */
record Job(Map<String, String> settings) {
    static Job parse(String line) {
        return new Job(Arrays.stream(line.split(" "))
                .map(setting -> setting.split("=", 2))
                .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1])));
    }

    String getString(String key) {
        return settings.get(key);
    }

    int getInt(String key) {
        return Integer.parseInt(getString(key));
    }

    /** Returns the names that the slot uses cyclically, or none if it has no name sequence. */
    List<String> readNameSequence(int slotIndex) {
        String pathPrefix = settings.getOrDefault("name_sequence_prefix", "");
        if (pathPrefix.isEmpty()) {
            return List.of();
        }
        try {
            return Arrays.stream(Files.readString(Path.of(pathPrefix + slotIndex)).split(" "))
                    .map(getString("name_prefix")::concat)
                    .toList();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Returns the slot's names, sorted so that multi-locks cannot deadlock and time out. */
    List<String> getLockNames(int slotIndex, long nameOffset) {
        int namesPerLock = getInt("names_per_lock");
        String prefix = getString("name_prefix");
        int nameCount = getInt("name_count");
        return IntStream.range(slotIndex * namesPerLock, (slotIndex + 1) * namesPerLock)
                .mapToObj(index -> prefix + (index % nameCount + nameOffset))
                .sorted()
                .toList();
    }
}
