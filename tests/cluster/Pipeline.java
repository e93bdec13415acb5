import java.util.Random;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/** Submits the job NAME:PARALLELISM:EDGES, whose all-to-all edges end in a sink that cannot keep up. */
public class Pipeline {
    public static void main(String[] args) throws Exception {
        String[] job = args[0].split(":");
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        env.setParallelism(Integer.parseInt(job[1]));
        var bytes = PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;
        DataStream<byte[]> records = env.fromSequence(0, Long.MAX_VALUE - 1).name("orders (eu, us)")
                .map(Pipeline::record, bytes).name("fill");
        for (int step = 1; step < Integer.parseInt(job[2]); step++) {
            records = records.keyBy(record -> (int) record[0], Types.INT).map(record -> record, bytes).name("step " + step);
        }
        records.rebalance().map(Pipeline::slowly, bytes).name("slow").sinkTo(new DiscardingSink<>());
        env.executeAsync(job[0]);
    }

    private static byte[] record(long seed) {
        byte[] record = new byte[4000];
        new Random(seed).nextBytes(record);
        return record;
    }

    private static byte[] slowly(byte[] record) throws InterruptedException {
        Thread.sleep(50);
        return record;
    }
}
